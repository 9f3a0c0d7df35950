#include <algorithm>

#include <catch2/catch.hpp>

#include "core/managed/admission.hpp"
#include "core/managed/terms.hpp"
#include "simulation/simulation.hpp"

using namespace aloft;
using namespace aloft::testing;

namespace {

class empty_lookout final : public managed::lookout {
public:
  std::optional<request_record> request(const request_id&) const override { return {}; }
  job_record job(const cluster_id&, job_id) const override { return {}; }
  cluster_record cluster(const cluster_id&) const override { return {}; }
  std::optional<managed::cluster_sighting> sighting(const std::string&) const override { return {}; }
  std::optional<managed::job_record> managed_job(managed_id) const override { return {}; }
  std::optional<managed::submission_record> submission(const request_id&) const override { return {}; }
};

} // namespace

TEST_CASE("the daemon takes 100,000 unfinished managed jobs, and a sweep whole or not at all") {
  managed::board state;
  while (state.last_job < 99'998)
    state.jobs.try_emplace(state.jobs.end(), ++state.last_job);
  const auto submit = [&](const std::string& id, int count) {
    managed::submit_jobs order{.record = {.num_jobs = count}};
    order.record.id = {id};
    order.record.tasks.resize(1);
    return managed::admit(state, std::move(order), empty_lookout{}, id, timestamp{1000h});
  };
  const auto refused = submit("three", 3);
  REQUIRE(!refused);
  CHECK(refused.error().message == "the daemon has 99998 unfinished managed jobs, and takes 100000 at most");
  CHECK(submit("two", 2));
  CHECK(!submit("one", 1));
  CHECK(state.jobs.size() == 100'000);
}

TEST_CASE("a pool has 1,024 workers at most, be they asked for by a flag or by its file") {
  CHECK(managed::with_workers({}, 1024));
  CHECK(managed::with_workers({.most = 1024}, {}));
  for (const auto& refused : {managed::with_workers({}, 1025), managed::with_workers({.most = 1025}, {})}) {
    REQUIRE(!refused);
    CHECK(refused.error().message == "a pool has between 0 and 1024 workers");
  }
}

TEST_CASE("4,096 requests may wait to be stored, and the next is told to try again") {
  simulation sim;
  sim.finish(sim.launch("train"));
  sim.run_for(1min);
  sim.answers.clear();
  // All are in the registry's mailbox before any answer is. They fit no node, so they cost little.
  for (int i = 0; i < 4096; ++i)
    sim.exec("train", {.gpus = 1});
  const auto extra = sim.exec("train");
  REQUIRE(sim.run_until([&] { return sim.answers.size() == 4097; }));
  const auto is_put_off = [](const auto& entry) {
    return !entry.second && entry.second.error().message == "too many requests are waiting to be stored";
  };
  CHECK(std::ranges::count_if(sim.answers, is_put_off) == 1);
  REQUIRE(is_put_off(*sim.answers.find(extra)));
  CHECK(sim.answers.at(extra).error().code == ec::unavailable);
  CHECK(sim.finish(sim.exec("train")).state == request_state::succeeded);
}
