#include <catch2/catch.hpp>

#include "simulation/simulated_jobs.hpp"

using namespace aloft;
using namespace aloft::testing;
using Catch::Contains;
using enum managed_state;

namespace {

struct rig {
  explicit rig(managed::policy limits = {}) : sim{1, limits} {}

  void check_nothing_is_left() {
    sim.run_for(5min);
    CHECK(sim.cloud.machines.empty());
    CHECK(sim.records.live_clusters()->empty());
    CHECK(jobs.live_jobs().empty());
    CHECK(sim.broken_promises() == none);
  }

  /// Once its script has begun on the node.
  managed_id start(const task_shape& task, managed::task_terms terms = {}) {
    const auto id = jobs.submit({task}, {.tasks = {std::move(terms)}});
    jobs.await(id, running);
    sim.run_for(2s);
    return id;
  }

  std::vector<std::string> places_of(managed_id id) {
    std::vector<std::string> places;
    const auto job = jobs.job(id);
    for (const auto& attempt : job.tasks.at(0).attempts)
      places.push_back(attempt.infra);
    return places;
  }

  simulation sim;
  job_client jobs{sim};
};

const task_shape long_task{.run = "600 0", .accounts = {"east", "west"}, .is_rented = true};

} // namespace

TEST_CASE_METHOD(rig, "a managed job gets a cluster with autodown, runs once, and leaves nothing") {
  const auto id = start(long_task);
  const auto cluster = sim.status(jobs.job(id).cluster.value()).value();
  CHECK(cluster.autostop == "10m (down)");
  CHECK(cluster.managed_by == "job 1");
  CHECK_THROWS_WITH(sim.finish(sim.autostop(cluster.name, {.enabled = false})),
                    Contains("belongs to the managed job 1"));
  const auto ended = jobs.finish(id);
  CHECK((ended.state == succeeded && ended.exit_code == 0 && ended.recoveries == 0));
  CHECK(sim.cloud.machines.empty());
  CHECK(sim.cloud.starts.size() == 1);
  check_nothing_is_left();
  CHECK(sim.disk.entries.lower_bound("source/") == sim.disk.entries.lower_bound("source0"));
}

TEST_CASE_METHOD(rig, "recovery follows its strategy, and keeps the task's id") {
  using names = std::vector<std::string>;
  const auto [strategy, sold_out, places] = GENERATE(table<recovery_strategy, std::string, names>({
      {recovery_strategy::eager_next_region, "", names{"sim/east", "sim/west"}},
      {recovery_strategy::eager_next_region, "west", names{"sim/east", "sim/east"}},
      {recovery_strategy::failover, "", names{"sim/east", "sim/east"}},
      {recovery_strategy::failover, "east", names{"sim/east", "sim/west"}},
  }));
  const auto id = start(long_task, {.strategy = strategy});
  sim.cloud.sold_out = {sold_out};
  sim.cloud.preempt(jobs.machines_of(id).at(0), "preempted");
  const auto ended = jobs.finish(id);
  CHECK((ended.state == succeeded && ended.recoveries == 1 && ended.restarts == 0));
  CHECK(places_of(id) == places);
  CHECK(ended.tasks.at(0).attempts.at(0).outcome == "a node was lost: preempted");
  CHECK(jobs.runs().size() == 1);
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "only the lost nodes are replaced, while their place has capacity") {
  auto task = long_task;
  task.nodes = 3;
  const auto id = start(task);
  const auto first = jobs.machines_of(id);
  sim.cloud.preempt(first.at(1), "preempted");
  jobs.await(id, recovering);
  // The other ranks stop within seconds.
  for (const auto& [name, machine] : sim.cloud.machines)
    CHECK(machine.processes.begin()->second.is_over);
  jobs.await(id, running);
  const auto second = jobs.machines_of(id);
  CHECK((second.at(0) == first.at(0) && second.at(1) != first.at(1) && second.at(2) == first.at(2)));

  sim.cloud.sold_out = {"east"};
  sim.cloud.preempt(second.at(0), "preempted");
  CHECK(jobs.finish(id).recoveries == 2);
  CHECK(places_of(id).back() == "sim/west");
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "the next attempt waits until a lost node is known to be gone") {
  auto task = long_task;
  task.nodes = GENERATE(1, 2);
  task.run = "7200 0";
  const auto id = start(task);
  const auto victim = jobs.machines_of(id).back();
  sim.cloud.undying = {victim};
  sim.cloud.condemn(victim);
  sim.run_for(30min);
  CHECK(jobs.job(id).state == recovering);
  CHECK(jobs.runs().begin()->second == 1);
  sim.cloud.undying.clear();
  CHECK(jobs.finish(id).state == succeeded);
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "a silent link is no preemption, until it has lasted") {
  const auto id = start({.run = "600 0"});
  sim.cloud.links_are_cut = true;
  const auto [silence, recoveries] = GENERATE(table<std::chrono::minutes, int>({{35min, 0}, {41min, 1}}));
  // The break shows when the script ends, after 10 minutes.
  sim.run_for(silence);
  CHECK(jobs.job(id).recoveries == recoveries);
  sim.cloud.links_are_cut = false;
  const auto ended = jobs.finish(id);
  CHECK((ended.state == succeeded && ended.recoveries == recoveries));
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "a daemon that is offline or asleep gives up no job") {
  sim.cloud.has_watch = false;
  const auto id = start({.run = "10 0"});
  sim.cloud.links_are_cut = true;
  sim.run_for(2min);
  REQUIRE(sim.status(jobs.job(id).cluster.value())->state == cluster_state::unreachable);
  SECTION("offline") {
    sim.cloud.down = {"east"};
    sim.run_for(3h);
    sim.cloud.down.clear();
  }
  SECTION("asleep") {
    sim.time.move_to(sim.time.now() + 3h);
  }
  sim.run_for(2min);
  sim.cloud.links_are_cut = false;
  const auto ended = jobs.finish(id);
  CHECK((ended.state == succeeded && ended.recoveries == 0));
}

TEST_CASE_METHOD(rig, "a job outlives a restart of its node, but not one after another") {
  const auto id = start(long_task);
  const auto [restarts, state] = GENERATE(table<int, managed_state>({{3, succeeded}, {4, failed}}));
  for (int count = 1; count <= restarts; ++count) {
    REQUIRE(sim.run_until([&] { return jobs.runs().begin()->second == count; }));
    sim.run_for(2s);
    sim.cloud.reboot(jobs.machines_of(id).at(0));
  }
  const auto ended = jobs.finish(id);
  CHECK((ended.state == state && ended.recoveries == 3));
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "jobs that are released together ask for capacity in their order") {
  sim.cloud.capacity = {{"east", 1}};
  std::vector<std::string> asked;
  sim.cloud.on_create = [&](const create_request& request) {
    asked.push_back(request.cluster_name.substr(0, 7));
  };
  const auto gate = jobs.submit({{.run = "30 0", .accounts = {"west"}}});
  for (const int priority : {0, 9, 0, 0})
    jobs.submit({{.run = "100 0"}}, {.tasks = {{.priority = priority}}, .after = {gate}});
  sim.run_until([&] { return asked.size() >= 3; });
  asked.resize(3);
  CHECK(asked == std::vector<std::string>{"task0-1", "task0-3", "task0-2"});
}

TEST_CASE("launches that wait for room hold up no other line") {
  rig limited{{.max_launching = 2}};
  limited.sim.cloud.stuck = {"east"};
  const auto first = limited.jobs.submit({{}}, {.num_jobs = 3});
  CHECK(limited.jobs.finish(limited.jobs.submit({{.accounts = {"west"}}})).state == succeeded);
  CHECK(limited.jobs.job(first + 2).reason == "waiting for its turn: jobs.max_launching is 2");
}

TEST_CASE_METHOD(rig, "errors are counted apart from preemptions") {
  auto task = long_task;
  task.run = "60 7";
  SECTION("with no restarts, the first is the last") {
    const auto ended = jobs.finish(jobs.submit({task}));
    CHECK((ended.state == failed && ended.exit_code == 7 && ended.reason == "run exited with code 7"));
  }
  SECTION("a preemption uses up no restart") {
    const auto id = start(task, {.max_restarts_on_errors = 2});
    sim.cloud.preempt(jobs.machines_of(id).at(0), "preempted");
    const auto ended = jobs.finish(id);
    CHECK((ended.state == failed && ended.recoveries == 1 && ended.restarts == 2));
    CHECK(ended.tasks.at(0).attempts.size() == 4);
  }
  SECTION("an expected code is never counted") {
    const auto id = start(task, {.recover_on_exit_codes = {7}});
    sim.run_for(10min);
    CHECK((jobs.runs().begin()->second > 5 && jobs.job(id).restarts == 0));
    jobs.cancel({{id}});
    CHECK(jobs.finish(id).state == cancelled);
  }
  SECTION("a failed setup is told apart") {
    task.setup = "1 3";
    CHECK(jobs.finish(jobs.submit({task})).state == failed_setup);
  }
  SECTION("a script that dies just before the provider's word is not blamed") {
    sim.cloud.has_watch = false;
    task.accounts = {"spot"};
    const auto id = start(task);
    const auto machine = jobs.machines_of(id).at(0);
    sim.run_until([&] { return sim.cloud.machines.at(machine).processes.begin()->second.is_over; });
    const auto outage = GENERATE(0min, 10min);
    sim.cloud.down = {"spot"};
    sim.run_for(3s);
    sim.cloud.preempt(machine, "preempted");
    sim.run_for(outage);
    sim.cloud.down.clear();
    CHECK(jobs.finish(id).recoveries == 1);
  }
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "max_runtime counts all attempts, and is never restarted") {
  const auto id = start(long_task, {.max_restarts_on_errors = 5, .max_runtime = 500s});
  sim.run_for(300s);
  sim.cloud.preempt(jobs.machines_of(id).at(0), "preempted");
  const auto ended = jobs.finish(id);
  CHECK((ended.state == failed && ended.restarts == 0));
  CHECK(ended.reason == "it ran for longer than its max_runtime of 500 s");
  CHECK((ended.runtime_seconds >= 500 && ended.runtime_seconds < 535));
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "a job that ends in time while the daemon sleeps has not overrun") {
  const auto id = start(long_task, {.max_runtime = 700s});
  sim.crash_and_restart_daemon(false, 15min);
  CHECK(jobs.finish(id).state == succeeded);
}

TEST_CASE_METHOD(rig, "jobs that want the same start by priority, then in order, and hold up no others") {
  sim.cloud.capacity = {{"east", 1}};
  const task_shape task{.run = "100 0"};
  const auto first = start(task);
  std::vector<managed_id> ids;
  for (const int priority : {0, 0, 5, -1, 5})
    ids.push_back(jobs.submit({task}, {.tasks = {{.priority = priority}}}));
  const auto elsewhere = jobs.submit({{.accounts = {"west"}}});
  sim.run_for(1min);
  CHECK(jobs.job(elsewhere).state == succeeded);
  CHECK(jobs.job(ids[0]).reason == "waiting for capacity, behind job " + std::to_string(ids[2]));
  CHECK_THAT(jobs.job(ids[2]).reason.value(), Contains("sold out"));
  sim.crash_and_restart_daemon();
  auto last_end = jobs.finish(first).started_at;
  for (const size_t position : {2, 4, 0, 1, 3})
    CHECK(std::exchange(last_end, jobs.finish(ids[position]).started_at) <
          jobs.job(ids[position]).started_at);
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig,
                 "while capacity is short one job of a line tries for it, and all follow once it is back") {
  sim.cloud.sold_out = {"east"};
  jobs.submit({{.run = "3600 0"}}, {.num_jobs = 100});
  sim.run_for(1min);
  sim.cloud.creates.clear();
  sim.run_for(20min);
  CHECK(sim.cloud.creates.at("east") < 15);
  sim.cloud.sold_out.clear();
  sim.run_for(3min);
  CHECK(sim.cloud.starts.size() == 100);
}

TEST_CASE_METHOD(rig, "a job whose nodes wait for room gives way to one of higher priority") {
  sim.cloud.full = {"east"};
  const auto low = jobs.submit({{}});
  sim.run_for(2s);
  const auto high = jobs.submit({{}}, {.tasks = {{.priority = 1}}});
  sim.run_for(3s);
  REQUIRE(sim.cloud.machines.size() == 1);
  CHECK_THAT(sim.cloud.machines.begin()->first, Catch::StartsWith("task0-2-"));
  sim.cloud.full.clear();
  CHECK(jobs.finish(high).started_at < jobs.finish(low).started_at);
  check_nothing_is_left();
}

TEST_CASE("the daemon's limit makes jobs wait, and says so") {
  rig limited{{.max_running = 2}};
  const auto first = limited.jobs.submit({long_task}, {.num_jobs = 3});
  limited.sim.run_for(1min);
  CHECK(limited.sim.cloud.machines.size() == 2);
  CHECK(limited.jobs.job(first + 2).reason == "waiting for its turn: jobs.max_running is 2");
  CHECK(limited.jobs.finish(first + 2).state == succeeded);
}

TEST_CASE_METHOD(rig, "what refuses a launch ends only a job that has never run") {
  SECTION("a broken config makes it wait") {
    sim.planner.config_is_broken = true;
    const auto id = jobs.submit({long_task});
    sim.run_for(1h);
    CHECK(jobs.job(id).reason == "will try again shortly: config.yaml is broken");
    sim.planner.config_is_broken = false;
    CHECK(jobs.finish(id).state == succeeded);
  }
  sim.cloud.refusal = {ec::forbidden, "the key has expired"};
  SECTION("a provider's refusal fails a new job") {
    sim.cloud.sold_out = {"east", "west"};
    const auto ended = jobs.finish(jobs.submit({long_task}));
    CHECK(ended.state == failed);
    CHECK_THAT(ended.reason.value(), Contains("the key has expired"));
  }
  SECTION("but not one that recovers") {
    const auto id = start(long_task);
    sim.cloud.sold_out = {"east", "west"};
    sim.cloud.preempt(jobs.machines_of(id).at(0), "preempted");
    sim.run_for(3h);
    sim.cloud.sold_out.clear();
    CHECK(jobs.finish(id).state == succeeded);
  }
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig,
                 "a task starts when its parents have succeeded, and a failure cancels only its dependents") {
  const task_shape good{.run = "30 0"};
  const auto id =
      jobs.submit({good, {.run = "5 1"}, good, good, good},
                  {.tasks = {{}, {.parents = {0}}, {.parents = {0}}, {.parents = {1, 2}}, {.parents = {3}}}});
  const auto ended = jobs.finish(id);
  std::vector<managed_state> states;
  for (const auto& task : ended.tasks)
    states.push_back(task.state);
  CHECK(states == std::vector{succeeded, failed, succeeded, cancelled, cancelled});
  CHECK((ended.state == failed && ended.reason == "task1: run exited with code 1"));
  CHECK(ended.tasks[0].attempts.at(0).ended_at < ended.tasks[2].attempts.at(0).started_at);
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "a group's helpers outlive its primary tasks by their delay") {
  const auto id =
      jobs.submit({{.run = "60 0"}, {.run = "9999 0"}},
                  {.tasks = {{}, {.is_primary = false, .termination_delay = 100s}}, .is_group = true});
  const auto ended = jobs.finish(id);
  CHECK((ended.state == succeeded && ended.tasks[1].state == cancelled));
  CHECK((ended.tasks[1].runtime_seconds > 150 && ended.tasks[1].runtime_seconds < 200));
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "a job waits for others, across a restart") {
  const auto good = jobs.submit({{.run = "60 0"}});
  const auto bad = jobs.submit({{.run = "120 1"}});
  const auto second = jobs.submit({{}}, {.after = {good}});
  const auto third = jobs.submit({{}}, {.after = {second, bad}});
  CHECK(jobs.job(second).reason == "waiting for job 1 to succeed");
  CHECK_THROWS_WITH(jobs.submit({{}}, {.after = {99}}), Contains("no managed job 99"));
  sim.crash_and_restart_daemon();
  CHECK(jobs.finish(good).ended_at < jobs.finish(second).started_at);
  CHECK(jobs.finish(third).reason == "it waited for job 2, which did not succeed");
  CHECK(jobs.finish(jobs.submit({{}}, {.after = {good}})).state == succeeded);
  CHECK(jobs.finish(jobs.submit({{}}, {.after = {bad}})).state == cancelled);
  check_nothing_is_left();
}

TEST_CASE_METHOD(rig, "a sweep keeps to max_parallel, and is cancelled as one") {
  const auto first = jobs.submit(
      {{.run = "60 0"}},
      {.num_jobs = 6, .sweep = {{"LR", {"a", "b"}}, {"SEED", {"1", "2", "3"}}}, .max_parallel = 2});
  size_t most = 0;
  sim.run_until(
      [&] { return most = std::max(most, sim.cloud.machines.size()), sim.cloud.starts.size() == 4; });
  sim.crash_and_restart_daemon();
  sim.run_for(10s);
  CHECK((most == 2 && sim.cloud.machines.size() == 2));
  CHECK(jobs.job(first + 4).parameters == variables{{"LR", "b"}, {"SEED", "2"}});
  jobs.cancel({.sweeps = {first}});
  check_nothing_is_left();
  CHECK((jobs.job(first + 1).state == succeeded && jobs.job(first + 2).state == cancelled));
  CHECK((jobs.job(first + 5).state == cancelled && sim.cloud.starts.size() == 4));
}

TEST_CASE_METHOD(rig, "a held daemon shows its jobs, and moves none") {
  const auto id = jobs.submit({long_task});
  sim.crash_and_restart_daemon(true);
  sim.run_for(1h);
  CHECK((!is_over(jobs.job(id).state) && sim.cloud.starts.empty()));
  CHECK_THROWS_WITH(jobs.submit({{}}), Contains("held"));
  sim.daemon().resume();
  CHECK(jobs.finish(id).state == succeeded);
}
