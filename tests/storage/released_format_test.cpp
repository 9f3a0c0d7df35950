#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"
#include "storage/access_records.hpp"
#include "storage/bucket_records.hpp"
#include "storage/event_log.hpp"
#include "storage/managed_records.hpp"
#include "storage/migrations.hpp"
#include "support/memory_database.hpp"

using namespace aloft;

namespace {

/// Each file is a database as a release wrote it: a key and its value on each line, with sealed values in
/// base64. It never changes. Every later release must read all that it holds.
void load(const std::string& file, testing::memory_database& disk) {
  const auto text = os::read_file(RELEASED_FORMATS "/" + file).value();
  for (const auto line : split(text, '\n'))
    if (const auto cells = split(line, '\t'); cells.size() == 2)
      disk.entries.emplace(cells[0], line.starts_with("work/") || line.starts_with("source/")
                                         ? from_base64(cells[1]).value()
                                         : std::string{cells[1]});
}

template <class Record>
void check_fields(const testing::memory_database& disk, std::string_view prefix) {
  for (const auto& [key, value] : disk.entries) {
    CAPTURE(key);
    if (key.starts_with(prefix))
      CHECK(from_json<Record>(value, unknown_keys::refuse));
  }
}

/// A field that is no longer known would be data that is dropped.
void check_every_field_is_known(const testing::memory_database& disk) {
  check_fields<cluster_record>(disk, "cluster/");
  check_fields<cluster_record>(disk, "past/");
  check_fields<std::vector<offer>>(disk, "offers/");
  check_fields<job_record>(disk, "job/");
  check_fields<request_record>(disk, "request/");
  check_fields<volume_record>(disk, "volume/");
  check_fields<managed::submission_record>(disk, "submission/");
  check_fields<managed::job_record>(disk, "managed/");
  check_fields<managed::pool_record>(disk, "pool/");
  check_fields<bucket_record>(disk, "bucket/");
  check_fields<api::event>(disk, "event/");
  check_fields<storage::user_record>(disk, "user/");
  check_fields<storage::token_record>(disk, "token/");
  check_fields<api::audit_entry>(disk, "audit/");
  check_fields<past_spending>(disk, "spent/");
}

} // namespace

TEST_CASE("the records of format 1 are read whole") {
  testing::memory_database disk;
  load("format-1.tsv", disk);
  const storage::records records{disk, storage::cipher{std::string(32, 'k')}};

  const auto released = disk.entries;
  REQUIRE(disk.write(storage::migrate_from_format_1(disk).value()));
  CHECK(disk.entries.at("meta/format") == "2");

  // A key that is no longer known would be data that is dropped.
  for (const auto& [key, value] : released) {
    CAPTURE(key);
    if (key.starts_with("cluster/") || key.starts_with("past/")) {
      auto old = nlohmann::json::parse(value);
      old["offer"] = old["offers"][old["chosen"].get<size_t>()];
      old.erase("offers");
      auto expected = from_json<cluster_record>(old.dump(), unknown_keys::refuse).value();
      const auto migrated = from_json<cluster_record>(disk.entries.at(key), unknown_keys::refuse).value();
      expected.leading_attempt = expected.attempt;
      expected.meter = migrated.meter;
      CHECK(migrated == expected);
    } else if (key.starts_with("job/"))
      CHECK(from_json<job_record>(value, unknown_keys::refuse));
    else if (key.starts_with("request/"))
      CHECK(from_json<request_record>(value, unknown_keys::refuse));
  }

  CHECK(records.live_clusters() == std::vector<cluster_id>{{"c2"}, {"c3"}});
  const auto train = records.load_cluster({"c2"}).value().value();
  CHECK(train.record.nodes.at(0).phase == node_phase::ready);
  CHECK(train.jobs.at(1).record.state == job_state::running);
  CHECK(train.jobs.at(1).work->run == "100000 0");
  CHECK(train.jobs.at(2).work->variables.at("TOKEN") == "a-secret");
  CHECK(train.record.offer.accelerator == "H100");
  CHECK(train.record.meter.is_running);
  const auto launching = records.load_cluster({"c3"}).value().value();
  CHECK(launching.requests.size() == 1);
  CHECK(*launching.offers == std::vector{launching.record.offer});
  CHECK(records.past_cluster({"c1"}).value().value().meter.uptime_seconds > 1);
  CHECK(records.past_cluster_named("old", {{1000}}).value().value().id.text == "c1");
  CHECK(records.jobs({"c1"}, 10).value().at(0).state == job_state::succeeded);
  CHECK(records.requests(1000, 10).value().size() == 5);
}

TEST_CASE("the records of format 2 are read whole") {
  testing::memory_database disk;
  load("format-2.tsv", disk);
  const storage::records records{disk, storage::cipher{std::string(32, 'k')}};

  check_every_field_is_known(disk);
  const auto train = records.load_cluster({"c3"}).value().value();
  CHECK(train.jobs.at(1).work->run == "100000 0");
  CHECK(train.record.autostop.has_value());
  CHECK(train.record.open_ports == std::vector<port_range>{{8080, 8080}});
  CHECK(train.record.volumes.at(0).name == records.volumes().value().at(0).value().wanted.name);
  CHECK(records.load_cluster({"c4"}).value().value().record.phase == cluster_phase::stopped);
  const auto racing = records.load_cluster({"c5"}).value().value();
  CHECK(racing.offers->size() == 3);
  CHECK(racing.record.rivals.at(0).nodes.size() == 1);
  CHECK(records.journal({"c1"}).value().at(0).text == "provisioning: creating 1 node on sim/east");
  CHECK(records.requests(1000, 10).value().size() == 6);
}

TEST_CASE("the managed jobs, pools, buckets and events of format 2 are read whole") {
  testing::memory_database disk;
  load("format-2-managed.tsv", disk);
  const storage::records records{disk, storage::cipher{std::string(32, 'k')}};
  check_every_field_is_known(disk);

  const storage::managed_records managed{records};
  std::vector<failure> damage;
  const auto board = managed.load(damage).value();
  CHECK((damage.empty() && board.last_job == 4 && board.jobs.size() == 3));
  const auto& recovered = board.jobs.at(0).tasks.at(0);
  CHECK((recovered.state == managed_state::running && recovered.recoveries == 1 &&
         recovered.attempts.size() == 2));
  CHECK(board.submissions.at(0).tasks.at(1).parents == std::vector<size_t>{0});
  CHECK(board.submissions.at(1).sweep.at(0).values.at(1) == "0.01");
  CHECK(managed.source(board.submissions.at(0).id).value() == "a-secret");
  CHECK(managed.find_job(1).value().value().tasks.at(0).state == managed_state::succeeded);
  const auto& worker = board.pools.at(0).workers.at(0);
  CHECK(records.load_cluster(worker.cluster_id).value().value().record.manager == "pool gpus");
  CHECK(!storage::bucket_records{disk, records.secrets()}.list().value().at(0).is_persistent);
  CHECK(storage::event_log{disk}.at(1).value().value().state == "pending");
}

TEST_CASE("the users, tokens, audit trail, workspaces and spending of format 2 are read whole") {
  testing::memory_database disk;
  load("format-2-team.tsv", disk);
  const storage::records records{disk, storage::cipher{std::string(32, 'k')}};
  check_every_field_is_known(disk);

  const storage::access_records access{disk};
  CHECK(access.users().value().at(0).role == user_role::viewer);
  CHECK(access.tokens().value().at(0).uid == access.users().value().at(0).uid);
  CHECK(access.audit({.limit = 10}).value().back().target == "ann: viewer");
  CHECK(records.past_cluster({"b4a9b48aaa5560"}).value().value().owner.workspace == "lab");
  const auto spent = records.recent_spending(parse_rfc3339("2027-01-15T00:00:00Z").value()).value();
  CHECK(spent.at(0).usd_by_day == daily_usd{{"2026-12-30", 12.5}});
}
