#include <catch2/catch.hpp>

#include "simulation/simulated_jobs.hpp"

using namespace aloft;
using namespace aloft::testing;

namespace {

const task_shape worker{.gpus = 2, .setup = "20 0"};

struct pool_rig {
  size_t count(worker_state state) {
    const auto pool = jobs.pool("gpus");
    return static_cast<size_t>(std::ranges::count(pool.workers, state, &api::worker::state));
  }

  managed_id submit(const task_shape& task, int num_jobs = 1) {
    return jobs.submit({task}, {.num_jobs = num_jobs, .pool = "gpus"});
  }

  void check_it_leaves_nothing() {
    jobs.remove_pool("gpus");
    sim.run_for(5min);
    CHECK((sim.cloud.machines.empty() && jobs.pool("gpus").name.empty() && jobs.live_jobs().empty()));
    CHECK(sim.broken_promises() == none);
  }

  simulation sim;
  job_client jobs{sim};
};

} // namespace

TEST_CASE_METHOD(pool_rig, "a pool's workers run setup once, and each of its jobs once") {
  jobs.apply_pool("gpus", worker, {3, 3});
  const auto first = submit({.run = "10 0"}, 30);
  CHECK(jobs.job(first).reason == "waiting for a worker of the pool gpus");
  for (managed_id id = first; id < first + 30; ++id)
    CHECK(jobs.finish(id).state == managed_state::succeeded);
  CHECK((sim.cloud.starts.size() == 33 && jobs.runs().size() == 30 && sim.cloud.creates.at("east") == 3));
  CHECK(sim.cloud.started_with.rbegin()->second.environment.at("CUDA_VISIBLE_DEVICES") == "0,1");
  check_it_leaves_nothing();
}

TEST_CASE_METHOD(pool_rig, "jobs that name GPUs share a worker") {
  jobs.apply_pool("gpus", worker, {1, 1});
  submit({.gpus = 1, .run = "600 0"}, 3);
  sim.run_for(2min);
  CHECK(jobs.runs().size() == 2);
  check_it_leaves_nothing();
  CHECK(jobs.job(1).reason == "its pool was taken down by alice");
}

TEST_CASE_METHOD(pool_rig, "a lost worker is replaced, and its job runs again once it is gone") {
  jobs.apply_pool("gpus", worker, {2, 2});
  const auto id = submit({.run = "3600 0"});
  jobs.await(id, managed_state::running);
  sim.run_for(1min);
  const auto victim = jobs.machines_of(id).at(0);
  sim.cloud.undying = {victim};
  sim.cloud.condemn(victim);
  sim.run_for(10min);
  CHECK((count(worker_state::ready) == 2 && jobs.job(id).state == managed_state::recovering));
  sim.cloud.undying.clear();
  const auto ended = jobs.finish(id);
  CHECK((ended.state == managed_state::succeeded && ended.recoveries == 1));
  check_it_leaves_nothing();
}

TEST_CASE_METHOD(pool_rig, "a pool follows its queue, between its bounds and after its delays") {
  jobs.apply_pool("gpus", worker, {0, 4, 1, 2min, 10min});
  sim.run_for(10min);
  CHECK(sim.cloud.machines.empty());
  const auto first = submit({.run = "900 0"}, 2);
  sim.run_for(1min);
  CHECK(count(worker_state::busy) == 2);
  submit({.run = "900 0"}, 5);
  sim.run_for(110s);
  CHECK(sim.cloud.machines.size() == 2);
  sim.run_for(1min);
  CHECK((count(worker_state::busy) == 4 && jobs.pool("gpus").waiting_jobs == 3));
  jobs.finish(first + 6);
  CHECK(!sim.cloud.machines.empty());
  sim.run_for(11min);
  CHECK(sim.cloud.machines.empty());
  check_it_leaves_nothing();
}

TEST_CASE_METHOD(pool_rig, "a new version replaces each worker once it is idle") {
  jobs.apply_pool("gpus", worker, {2, 2});
  const auto id = submit({.run = "600 0"});
  sim.run_for(1min);
  jobs.apply_pool("gpus", worker, {3, 3}, true);
  sim.run_for(1min);
  CHECK((jobs.pool("gpus").version == 1 && sim.cloud.creates.at("east") == 3));
  jobs.apply_pool("gpus", {.setup = "1 0"}, {3, 3});
  sim.run_for(1min);
  CHECK((count(worker_state::draining) == 1 && count(worker_state::ready) == 2));
  CHECK(jobs.finish(id).recoveries == 0);
  sim.run_for(1min);
  CHECK((count(worker_state::ready) == 3 && sim.cloud.machines.size() == 3));
  check_it_leaves_nothing();
}

TEST_CASE_METHOD(pool_rig, "a pool whose setup fails says so, and tries ever more rarely") {
  jobs.apply_pool("gpus", {.setup = "1 9"}, {2, 2});
  sim.run_for(1h);
  CHECK_THAT(jobs.pool("gpus").reason.value(), Catch::Contains("setup exited with code 9"));
  CHECK(sim.cloud.creates.at("east") < 50);
  check_it_leaves_nothing();
}
