#include <array>

#include <catch2/catch.hpp>

#include "core/base/text.hpp"
#include "simulation/seeds.hpp"
#include "simulation/simulation.hpp"

using namespace aloft;
using namespace aloft::testing;

namespace {

constexpr std::array volume_names{"solo", "shared", "alias"};

const char* random_volume(timeline& time) {
  return volume_names.at(time.below(volume_names.size()));
}

autostop_request random_autostop(timeline& time) {
  return {time.chance(0.8), std::chrono::minutes{1 + time.below(3)}, time.chance(0.5),
          time.chance(0.2) ? idle_test::none : idle_test::jobs};
}

task_shape random_task(timeline& time) {
  const auto script = [&] { return std::to_string(time.below(40)) + (time.chance(0.15) ? " 1" : " 0"); };
  task_shape task{.nodes = static_cast<int>(1 + time.below(3)), .gpus = static_cast<int>(time.below(3))};
  task.run = script();
  if (time.chance(0.4))
    task.setup = script();
  task.accounts = {time.chance(0.3) ? "full" : "east", "west"};
  if (time.chance(0.3))
    task.accounts.insert(task.accounts.begin(), {"sold-out", "north"});
  task.race = static_cast<int>(time.chance(0.4) ? 2 + time.below(3) : 1);
  task.is_rented = time.chance(0.7);
  if (time.chance(0.25))
    task.autostop = random_autostop(time);
  task.retry_until_up = time.chance(0.2);
  if (const auto port = static_cast<int>(8000 + time.below(3)); time.chance(0.3))
    task.ports = {{port, port}};
  if (time.chance(0.2))
    task.volumes = {""};
  if (time.chance(0.25))
    task.volumes.emplace_back(random_volume(time));
  return task;
}

void change_a_volume(simulation& sim) {
  const std::string name = random_volume(sim.time);
  const auto solo = sim.volume("solo");
  if (sim.time.chance(0.35))
    sim.delete_volume(name);
  else if (name != "alias")
    sim.apply_volume(name, name == "solo" ? volume_access::read_write_once : volume_access::read_write_many);
  else if (solo && solo->backing)
    sim.apply_volume(name, solo->backing->access, solo->backing->id);
}

void do_something(simulation& sim) {
  auto& time = sim.time;
  const auto name = "cluster" + std::to_string(time.below(3));
  const auto choice = time.below(130);
  if (choice < 30) {
    sim.launch(name, random_task(time));
  } else if (choice < 55) {
    sim.exec(name, random_task(time));
  } else if (choice < 63) {
    sim.cancel(name, {});
  } else if (choice < 75) {
    sim.down(name);
  } else if (choice < 82 && !sim.cloud.machines.empty()) {
    const auto victim =
        std::next(sim.cloud.machines.begin(), static_cast<long>(time.below(sim.cloud.machines.size())))
            ->first;
    sim.cloud.preempt(victim, "preempted");
  } else if (choice < 86) {
    sim.disk_is_full = !sim.disk_is_full;
  } else if (choice < 97) {
    sim.crash_and_restart_daemon();
  } else if (choice < 100) {
    sim.crash_and_restart_daemon(false, time.between(0s, 20min));
  } else if (choice < 110) {
    sim.stop(name);
  } else if (choice < 123) {
    sim.start(name, {.retry_until_up = time.chance(0.3)});
  } else {
    sim.autostop(name, random_autostop(time));
  }
}

/// Injects faults, stops injecting, and lets all come to rest.
void campaign(simulation& sim) {
  auto& time = sim.time;
  sim.cloud.full = {"full"};
  sim.cloud.sold_out = {"sold-out"};
  sim.cloud.has_watch = time.chance(0.5);
  sim.cloud.listings_lag = !sim.cloud.has_watch && time.chance(0.5);
  sim.cloud.fault_rate = static_cast<double>(time.below(4)) * 0.05;
  for (int i = 0; i < 40; ++i) {
    if (time.chance(0.4))
      change_a_volume(sim);
    do_something(sim);
    if (time.chance(0.3))
      sim.run_for(time.between(0s, 30s));
    for (auto steps = time.below(40); steps > 0; --steps)
      sim.step(time.now() + 5s);
  }
  sim.cloud.fault_rate = 0;
  sim.disk_is_full = false;
  sim.run_for(30min);
}

} // namespace

TEST_CASE("a crash between any two steps of a launch leaves exactly its nodes, and its job runs once") {
  const task_shape task{.nodes = 2, .gpus = 1, .setup = "1 0", .run = "2 0"};
  for (int steps = 0;; ++steps) {
    CAPTURE(steps);
    simulation sim;
    const auto id = sim.launch("train", task);
    const auto end = sim.time.now() + 1min;
    bool had_more_to_do = true;
    for (int i = 0; i < steps && had_more_to_do; ++i)
      had_more_to_do = sim.step(end);
    sim.crash_and_restart_daemon();
    sim.run_for(5min);
    REQUIRE(sim.request(id).value().state == request_state::succeeded);
    REQUIRE(sim.job("train", 1).state == job_state::succeeded);
    REQUIRE(sim.cloud.machines.size() == 2);
    REQUIRE(sim.cloud.starts.size() == 4);
    REQUIRE(sim.broken_promises() == none);
    if (!had_more_to_do) {
      CHECK(steps > 50);
      break;
    }
  }
}

TEST_CASE("faults and crashes lose nothing and leak nothing") {
  const auto first = setting("ALOFT_FIRST_SEED", 1);
  size_t steps_run = 0;
  size_t mounts_made = 0;
  int fallbacks_fired = 0;
  for (auto seed = first; seed < first + setting("ALOFT_SEEDS", 300); ++seed) {
    CAPTURE(seed);
    simulation sim{seed};
    campaign(sim);
    REQUIRE(sim.broken_promises() == none);
    steps_run += sim.cloud.starts.size();
    mounts_made += sim.cloud.mounts_made;
    fallbacks_fired += sim.cloud.fallbacks_fired;
    for (const auto* name : {"cluster0", "cluster1", "cluster2"})
      sim.down(name);
    sim.run_for(10min);
    REQUIRE(sim.cloud.machines.empty());
    REQUIRE(sim.records.live_clusters()->empty());
    // An import goes before the volume whose storage it has.
    for (const auto* name : {"alias", "solo", "shared"}) {
      sim.delete_volume(name);
      sim.run_for(10min);
    }
    REQUIRE(sim.records.volumes()->empty());
    REQUIRE(sim.broken_promises() == none);
  }
  CHECK(steps_run > 0);
  CHECK(((mounts_made > 0 && fallbacks_fired > 0) || setting("ALOFT_SEEDS", 300) < 100));
}

TEST_CASE("a seed gives the same run each time") {
  const auto history = [] {
    simulation sim{7};
    campaign(sim);
    return sim.disk.entries;
  };
  CHECK(history() == history());
}

TEST_CASE("the checks can fail: a disk that does not sync is caught") {
  simulation sim;
  sim.disk_lies = true;
  sim.launch("train");
  sim.run_until([&] { return !sim.cloud.machines.empty(); });
  sim.crash_and_restart_daemon();
  sim.run_for(10min);
  const auto broken = join(sim.broken_promises(), "\n");
  CHECK_THAT(broken, Catch::Contains("before its intent was stored") && Catch::Contains("is leaked") &&
                         Catch::Contains("was lost"));
}
