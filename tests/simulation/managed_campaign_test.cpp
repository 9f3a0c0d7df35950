#include <catch2/catch.hpp>

#include "simulation/seeds.hpp"
#include "simulation/simulated_jobs.hpp"
#include "storage/event_log.hpp"

using namespace aloft;
using namespace aloft::testing;

namespace {

task_shape random_managed_task(timeline& time) {
  const auto script = [&] { return std::to_string(time.below(90)) + (time.chance(0.1) ? " 1" : " 0"); };
  task_shape task{
      .nodes = static_cast<int>(1 + time.below(2)), .run = script(), .is_rented = time.chance(0.7)};
  task.accounts = {time.chance(0.3) ? "full" : time.chance(0.5) ? "spot" : "east", "west"};
  if (time.chance(0.3))
    task.setup = script();
  return task;
}

void submit_something(simulation& sim, job_client& jobs) {
  auto& time = sim.time;
  managed::submission_record terms{.num_jobs = static_cast<int>(1 + time.below(3))};
  std::vector<task_shape> tasks;
  terms.is_group = time.chance(0.15);
  for (size_t count = time.chance(0.3) ? 3 : 1; tasks.size() < count;) {
    terms.tasks.push_back({.priority = static_cast<int>(time.below(2)),
                           .strategy = time.chance(0.5) ? recovery_strategy::failover : recovery_strategy{},
                           .max_restarts_on_errors = static_cast<int>(time.below(2)),
                           .estimated_runtime = 60s});
    if (!tasks.empty() && !terms.is_group)
      terms.tasks.back().parents = {time.below(tasks.size())};
    tasks.push_back(random_managed_task(time));
  }
  if (time.chance(0.3))
    terms.max_parallel = 1;
  if (time.chance(0.2))
    terms.after = {static_cast<managed_id>(1 + time.below(5))};
  if (!terms.is_group && time.chance(0.4)) {
    terms.pool = "pool";
    for (auto& task : tasks)
      task = {.run = task.run};
  } else if (time.chance(0.2)) {
    terms.deadline = time.now() + time.between(1min, 10min);
  }
  jobs.send(tasks, terms);
}

void do_something(simulation& sim, job_client& jobs) {
  auto& time = sim.time;
  const auto choice = time.below(100);
  const auto live = sim.records.live_clusters().value();
  if (choice < 25) {
    submit_something(sim, jobs);
  } else if (choice < 33) {
    jobs.cancel({{static_cast<managed_id>(1 + time.below(10))}});
  } else if (choice < 43) {
    const auto least = static_cast<int>(time.below(3));
    jobs.apply_pool("pool", {.setup = "3 0", .is_rented = true}, {least, least + 1, 1, 10s, 30s},
                    time.chance(0.5));
  } else if (choice < 45) {
    jobs.remove_pool("pool");
  } else if (choice < 65 && !sim.cloud.machines.empty()) {
    const auto victim =
        std::next(sim.cloud.machines.begin(), static_cast<long>(time.below(sim.cloud.machines.size())))
            ->first;
    time.chance(0.8) ? sim.cloud.preempt(victim, "preempted") : sim.cloud.power_off(victim);
  } else if (choice < 70 && !live.empty()) {
    sim.down(sim.records.find_cluster(live[time.below(live.size())]).value()->name);
  } else if (choice < 74) {
    sim.disk_is_full = !sim.disk_is_full;
  } else if (choice < 78) {
    sim.planner.config_is_broken = !sim.planner.config_is_broken;
  } else if (choice < 97) {
    sim.crash_and_restart_daemon();
  } else {
    sim.crash_and_restart_daemon(false, time.between(0s, 40min));
  }
}

/// The last that the events say of each managed job. It requires that none is missing or repeated.
std::map<managed_id, std::string> last_told(const simulation& sim) {
  const storage::event_log events{sim.disk};
  std::map<managed_id, std::string> states;
  for (std::int64_t position = 1, last = events.last_position().value(); position <= last; ++position)
    if (const auto event = events.at(position).value().value();
        event.kind == event_kind::managed_job &&
        std::exchange(states[*event.job], event.state) == event.state)
      FAIL("an event is repeated: " << to_json(event));
  return states;
}

} // namespace

TEST_CASE("a crash between any two steps of a managed job runs it once, or cancels it, and leaves nothing") {
  const bool is_pooled = GENERATE(false, true);
  const bool cancels = GENERATE(false, true);
  for (int steps = 0;; ++steps) {
    CAPTURE(is_pooled, cancels, steps);
    simulation sim;
    job_client jobs{sim};
    if (is_pooled)
      jobs.apply_pool("pool", {.setup = "1 0"}, {0, 1, 1, 0s, 0s});
    jobs.send({{.run = "2 0"}}, {.pool = is_pooled ? std::optional{"pool"} : std::nullopt});
    const auto end = sim.time.now() + 1min;
    bool had_more_to_do = true;
    for (int i = 0; i < steps && had_more_to_do; ++i)
      had_more_to_do = sim.step(end);
    if (cancels)
      jobs.cancel({.all = true});
    if (!cancels || steps % 2 == 0)
      sim.crash_and_restart_daemon();
    sim.run_for(5min);
    const auto state = jobs.job(1).state;
    REQUIRE((state == managed_state::succeeded || (cancels && state == managed_state::cancelled)));
    REQUIRE((jobs.runs().empty() ? state == managed_state::cancelled : jobs.runs().begin()->second == 1));
    REQUIRE(last_told(sim) == std::map<managed_id, std::string>{{1, std::string{name_of(state)}}});
    REQUIRE(sim.cloud.machines.empty());
    REQUIRE(sim.broken_promises() == none);
    if (!had_more_to_do) {
      CHECK(steps > 50);
      break;
    }
  }
}

TEST_CASE("faults and crashes lose no managed job, and run none twice at once") {
  const auto first = setting("ALOFT_FIRST_SEED", 1);
  int recoveries = 0;
  for (auto seed = first; seed < first + 1 + setting("ALOFT_SEEDS", 300) / 4; ++seed) {
    CAPTURE(seed);
    simulation sim{seed, {.max_launching = 1 + seed % 8}};
    job_client jobs{sim};
    auto& time = sim.time;
    sim.cloud.full = {"full"};
    sim.cloud.capacity = {{"spot", 2}, {"west", 4}};
    sim.cloud.has_watch = time.chance(0.5);
    sim.cloud.fault_rate = static_cast<double>(time.below(3)) * 0.05;
    for (int i = 0; i < 40; ++i) {
      do_something(sim, jobs);
      if (time.chance(0.5))
        sim.run_for(time.between(0s, 40s));
      for (auto steps = time.below(40); steps > 0; --steps)
        sim.step(time.now() + 5s);
    }
    sim.cloud.fault_rate = 0;
    sim.disk_is_full = sim.planner.config_is_broken = false;
    sim.run_for(4h);
    INFO(to_json(jobs.live_jobs()));
    REQUIRE(jobs.live_jobs().empty());
    const auto told = last_told(sim);
    size_t accepted = 0;
    for (const auto& receipt : sim.receipts)
      if (receipt.value() && (*receipt)->submitted.job > 0)
        accepted += static_cast<size_t>((*receipt)->submitted.num_jobs);
    REQUIRE(told.size() == accepted);
    for (const auto& [id, state] : told) {
      const auto job = jobs.job(id);
      INFO(to_json(job));
      REQUIRE(name_of(job.state) == state);
      REQUIRE(!job.reason.value_or("").contains("internal"));
      for (const auto& task : job.tasks)
        REQUIRE((task.state != managed_state::succeeded || task.attempts.back().outcome == "succeeded"));
      recoveries += job.recoveries;
    }
    jobs.remove_pool("pool");
    sim.run_for(10min);
    REQUIRE(sim.records.live_clusters()->empty());
    REQUIRE(sim.broken_promises() == none);
  }
  CHECK(recoveries > 0);
}

TEST_CASE("a deadline that on-demand would meet is met, for less") {
  const auto first = setting("ALOFT_FIRST_SEED", 1);
  double cost_usd = 0;
  double on_demand_cost_usd = 0;
  for (auto seed = first; seed < first + 4 + setting("ALOFT_SEEDS", 300) / 100; ++seed) {
    CAPTURE(seed);
    const auto ours = run_on_trace(seed, spot_policy::deadline);
    const auto on_demand = run_on_trace(seed, spot_policy::all_on_demand);
    REQUIRE(on_demand.met_deadline);
    REQUIRE(ours.met_deadline);
    cost_usd += ours.cost_usd;
    on_demand_cost_usd += on_demand.cost_usd;
  }
  CHECK(cost_usd < on_demand_cost_usd);
}
