#include "storage/expiry.hpp"

#include <catch2/catch.hpp>

#include "storage/access_records.hpp"
#include "storage/event_log.hpp"
#include "storage/records.hpp"
#include "support/memory_database.hpp"

using namespace aloft;

namespace {

const timestamp cutoff = parse_rfc3339("2026-03-01T00:00:00Z").value();

} // namespace

TEST_CASE("only requests that ended before the cutoff expire") {
  testing::memory_database disk;
  const storage::records records{disk, storage::cipher{std::string(32, 'k')}};
  cluster current{{.id = {"c1"}}};
  const auto add = [&](const std::string& id, std::optional<timestamp> ended_at) {
    current.requests[{id}] = {{.id = {id},
                               .state = ended_at ? request_state::succeeded : request_state::running,
                               .created_at = cutoff - 2h,
                               .ended_at = ended_at}};
  };
  // More than one write takes.
  for (int i = 0; i < 6000; ++i)
    add("old-" + std::to_string(i), cutoff - 1h);
  add("open", std::nullopt);
  add("late", cutoff + 1h);
  add("job.1.0.1.run", cutoff - 1h);
  add("job.2.0.1.run", cutoff - 1h);
  disk.entries["managed_open/000000000001"] = "";
  cluster stored;
  storage::batch changes;
  records.stage(current, stored, changes);
  REQUIRE(disk.write(changes));

  REQUIRE(storage::expire_requests(disk, cutoff));
  CHECK(records.requests(std::nullopt, 10).value().size() == 2);
  CHECK_FALSE(records.find_request({"old-5999"}).value());
  CHECK_FALSE(records.find_request({"job.2.0.1.run"}).value());
  for (const auto* id : {"open", "late", "job.1.0.1.run"})
    CHECK(records.find_request({id}).value());
}

TEST_CASE("events and audit entries expire oldest first, and positions go on") {
  testing::memory_database disk;
  storage::batch changes;
  for (int position = 1; position <= 4; ++position) {
    const auto at = cutoff + (position - 3) * 1h;
    storage::event_log::stage({.position = position, .at = at}, 100, changes);
    changes.push_back(storage::access_records::stage(api::audit_entry{at}, 1));
  }
  REQUIRE(disk.write(changes));
  const storage::event_log events{disk};

  REQUIRE(storage::expire_events(disk, cutoff));
  REQUIRE(storage::expire_audit(disk, cutoff));
  CHECK(events.first_position() == 3);
  CHECK(storage::access_records{disk}.audit({.limit = 10}).value().size() == 2);
  REQUIRE(storage::expire_events(disk, cutoff + 24h));
  CHECK((events.first_position() == 4 && events.last_position() == 4));
}

TEST_CASE("a cluster that went before the cutoff leaves no record, unless its managed job is not over") {
  testing::memory_database disk;
  const storage::records records{disk, storage::cipher{std::string(32, 'k')}};
  const auto add = [&](const std::string& id, timestamp gone_at, const std::string& manager) {
    cluster past{
        {.id = {id}, .name = id, .phase = cluster_phase::gone, .since = gone_at, .manager = manager}};
    past.record.meter.usd_by_day = {{"2025-12-01", 1}};
    past.jobs[1] = {{.id = 1, .state = job_state::succeeded}};
    cluster stored;
    storage::batch changes;
    records.stage(past, stored, changes);
    REQUIRE(disk.write(changes));
  };
  add("recent", cutoff + 1h, "");
  add("recovering", cutoff - 1h, "job 1");
  disk.entries["managed_open/000000000001"] = "";
  const auto kept = disk.entries;
  add("old", cutoff - std::chrono::days{70}, "");
  add("done", cutoff - std::chrono::days{70}, "job 2");

  CHECK_FALSE(storage::expire_history(
      disk, cutoff, [](const cluster_id&) -> result<void> { return fail(ec::failed, "no"); }));
  CHECK(records.past_cluster({"old"}).value());
  std::set<std::string> forgotten;
  REQUIRE(storage::expire_history(disk, cutoff, [&](const cluster_id& id) {
    forgotten.insert(id.text);
    return result<void>{};
  }));
  CHECK(forgotten == std::set<std::string>{"done", "old"});
  CHECK(disk.entries == kept);
}
