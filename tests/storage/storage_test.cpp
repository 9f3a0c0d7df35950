#include <catch2/catch.hpp>

#include "core/cluster/admission.hpp"
#include "core/cluster/lifecycle.hpp"
#include "os/files.hpp"
#include "storage/state_directory.hpp"
#include "support/temporary_directory.hpp"

using namespace aloft;
using storage::state_directory;

namespace {

const caller alice{{1000, "alice"}};

cluster launched(const std::string& id, timestamp now = timestamp{1h}) {
  const job_request job{.alternatives = {{}},
                        .work = {.run = "echo \xff", .variables = {{"TOKEN", "secret"}}}};
  const launch_command launch{.job = job, .offers = std::vector{offer{.account = {"local"}}}};
  return found_cluster({{"request-" + id}, "train", alice, {}, launch}, {id}, now).value();
}

void store(state_directory& state, const cluster& current, cluster& stored) {
  storage::batch changes;
  state.records().stage(current, stored, changes);
  REQUIRE(state.db().write(changes));
}

void store_new(state_directory& state, const cluster& current) {
  cluster nothing;
  store(state, current, nothing);
}

} // namespace

TEST_CASE("a cluster comes back whole from a reopened database") {
  const testing::temporary_directory home;
  const auto original = launched("c1");
  std::string identity;
  {
    auto state = state_directory::open(home / "state").value();
    identity = state.identity();
    store_new(state, original);
  }
  const auto state = state_directory::open(home / "state").value();
  CHECK(state.identity() == identity);
  CHECK(!state.is_copy());
  const auto loaded = state.records().load_cluster({"c1"}).value().value();
  CHECK(loaded.record == original.record);
  CHECK(loaded.requests == original.requests);
  CHECK(loaded.jobs.at(1).record == original.jobs.at(1).record);
  CHECK(loaded.jobs.at(1).work->run == "echo \xff");
  CHECK(loaded.jobs.at(1).work->variables.at("TOKEN") == "secret");
}

TEST_CASE("paths that hold a secret are stored encrypted, and a lost key loses only them") {
  const testing::temporary_directory home;
  auto original = launched("c1");
  auto& record = original.record;
  record.secrets_in_paths = {"marker"};
  record.writable_paths = {{"/marker"}};
  record.volumes = {
      {.target = "/v/marker", .sub_path = "marker", .name = "data", .labels = {{"marker", "marker"}}}};
  record.buckets = {{"/b/marker", {"s3", "marker", "marker"}, "marker"}};
  record.offer.bucket_mount_points = std::vector<std::string>{"/b/marker"};
  original.offers = std::make_shared<const std::vector<offer>>(std::vector{record.offer});
  {
    auto state = state_directory::open(home / "state").value();
    store_new(state, original);
    for (const auto* key : {"cluster/c1", "offers/c1"})
      CHECK(!state.db().get(key).value().value().contains("marker"));
    const auto loaded = state.records().load_cluster({"c1"}).value().value();
    CHECK(loaded.record == record);
    CHECK(*loaded.offers == *original.offers);
    CHECK(state.records().live_records().value().at(0).second == record);
  }
  const auto key = os::read_file(home / "state/secret.key").value();
  REQUIRE(os::remove_tree(home / "state/secret.key"));
  {
    auto state = state_directory::open(home / "state").value();
    const auto loaded = state.records().load_cluster({"c1"}).value().value();
    CHECK(loaded.record.nodes == record.nodes);
    CHECK(loaded.record.volumes.at(0).name == "data");
    store_new(state, {loaded.record});
  }
  REQUIRE(os::replace_file(home / "state/secret.key", key, os::durability::cached));
  auto state = state_directory::open(home / "state").value();
  CHECK(state.records().load_cluster({"c1"}).value().value().record == record);
  record.phase = cluster_phase::gone;
  store_new(state, {record});
  CHECK(state.records().past_cluster({"c1"}).value().value().writable_paths.at(0).path.empty());
}

TEST_CASE("only what changed is written") {
  const testing::temporary_directory home;
  auto state = state_directory::open(home / "state").value();
  auto current = launched("c1");
  cluster stored;
  store(state, current, stored);
  current.jobs.at(1).record.reason = "waiting";
  storage::batch changes;
  state.records().stage(current, stored, changes);
  REQUIRE(changes.size() == 1);
  CHECK(changes[0].key == "job/c1/000000000001");
}

TEST_CASE("jobs and requests are listed newest first, and outlive their cluster") {
  const testing::temporary_directory home;
  auto state = state_directory::open(home / "state").value();
  auto current = launched("c1");
  for (const job_id id : {-1, 2, 10})
    current.jobs[id] = {{.id = id}, current.jobs.at(1).work};
  current.record.phase = cluster_phase::gone;
  store_new(state, current);
  store_new(state, launched("c10", timestamp{2h}));

  const auto& records = state.records();
  std::vector<job_id> ids;
  const auto jobs = records.jobs({"c1"}, 100).value();
  for (const auto& job : jobs)
    ids.push_back(job.id);
  CHECK(ids == std::vector<job_id>{10, 2, 1});
  CHECK(records.requests(1000, 1).value().at(0).view.id.text == "request-c10");
  CHECK(records.requests(1001, 1).value().empty());
  CHECK(records.live_clusters() == std::vector<cluster_id>{{"c10"}});
  CHECK(records.past_cluster_named("train", alice).value().value().id.text == "c1");
  CHECK(!records.past_cluster_named("train", {{1001, "bob"}}).value());
}

TEST_CASE("a newer format is refused by name") {
  const testing::temporary_directory home;
  REQUIRE(state_directory::open(home / "state")->db().write({{"meta/format", "99"}}));
  CHECK_THAT(state_directory::open(home / "state").error().message, Catch::Contains("has format 99"));
}

TEST_CASE("without its key, a state opens and its unfinished jobs fail with the reason") {
  const testing::temporary_directory home;
  {
    auto state = state_directory::open(home / "state").value();
    store_new(state, launched("c1"));
  }
  REQUIRE(os::remove_tree(home / "state/secret.key"));
  auto loaded = state_directory::open(home / "state")->records().load_cluster({"c1"}).value().value();
  resume(loaded, timestamp{2h});
  CHECK(loaded.jobs.at(1).record.state == job_state::failed);
  CHECK_THAT(loaded.jobs.at(1).record.reason.value(), Catch::Contains("secret.key"));
}

TEST_CASE("a sealed text that was changed does not open") {
  const storage::cipher cipher{std::string(32, 'k')};
  auto sealed = cipher.seal("secret");
  CHECK(cipher.unseal(sealed) == "secret");
  CHECK(sealed != cipher.seal("secret"));
  sealed[14] ^= 1;
  CHECK(!cipher.unseal(sealed));
  CHECK(!cipher.unseal("short"));
}
