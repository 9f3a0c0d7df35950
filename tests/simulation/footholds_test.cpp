#include <catch2/catch.hpp>

#include "simulation/simulation.hpp"

using namespace aloft;
using namespace aloft::testing;
using Catch::Contains;

namespace {

using port_list = std::vector<port_range>;

const task_shape server{.ports = {{80, 80}}, .volumes = {""}};

void require_that_down_leaves_nothing(simulation& sim) {
  REQUIRE(sim.finish(sim.down("web")).state == request_state::succeeded);
  sim.run_for(5min);
  REQUIRE(sim.cloud.balancers.empty());
  REQUIRE(sim.cloud.scratch.empty());
  REQUIRE(sim.broken_promises() == none);
}

} // namespace

TEST_CASE("a crash at any step of a launch with ports opens them once, and down releases them") {
  const bool comes_up_first = GENERATE(true, false);
  for (int steps = 0; steps < 60; ++steps) {
    CAPTURE(steps, comes_up_first);
    simulation sim{static_cast<std::uint64_t>(steps)};
    const auto id = sim.launch("web", server);
    for (int i = 0; i < steps; ++i)
      sim.step(sim.time.now() + 10s);
    sim.crash_and_restart_daemon();
    if (comes_up_first) {
      REQUIRE(sim.finish(id).state == request_state::succeeded);
      REQUIRE(sim.cloud.balancers.size() == 1);
    }
    require_that_down_leaves_nothing(sim);
  }
}

TEST_CASE("a second launch opens more ports, and makes no node") {
  simulation sim;
  sim.finish(sim.launch("web", GENERATE(task_shape{}, server)));
  const auto before = sim.cloud.balancers.size();
  CHECK(sim.finish(sim.launch("web", {.ports = {{443, 443}}})).state == request_state::succeeded);
  CHECK(sim.cloud.balancers.begin()->second ==
        (before == 0 ? port_list{{443, 443}} : port_list{{80, 80}, {443, 443}}));
  CHECK(sim.cloud.machines.size() == 1);
  require_that_down_leaves_nothing(sim);
}

TEST_CASE("ports that are refused fail the launch, and leave the cluster usable") {
  simulation sim;
  sim.finish(sim.launch("web"));
  sim.cloud.refuses_ports = true;
  CHECK_THAT(sim.finish(sim.launch("web", {.ports = {{80, 80}}})).reason.value(),
             Contains("no ports may be opened"));
  CHECK(sim.finish(sim.launch("web")).state == request_state::succeeded);
  require_that_down_leaves_nothing(sim);
}

TEST_CASE("added ports that open after the cluster was taken down are released") {
  simulation sim;
  sim.finish(sim.launch("web", {.run = std::nullopt}));
  sim.cloud.delay_next_create = true;
  sim.launch("web", {.run = std::nullopt, .ports = {{80, 80}}});
  sim.run_until([&] { return !sim.cloud.delay_next_create; });
  if (GENERATE(false, true))
    sim.crash_and_restart_daemon();
  require_that_down_leaves_nothing(sim);
}

TEST_CASE("a first launch's ports that are asked for again, with no node, and open late are released") {
  simulation sim;
  sim.launch("web", {.run = std::nullopt, .ports = {{80, 80}}});
  sim.run_until([&] { return !sim.cloud.machines.empty(); });
  sim.crash_and_restart_daemon();
  // The node is noted while no create succeeds, and the doubt about it runs out.
  sim.cloud.hanging = {"east"};
  sim.run_for(1min);
  sim.cloud.hanging.clear();
  sim.cloud.delay_next_create = true;
  sim.crash_and_restart_daemon();
  sim.run_until([&] { return !sim.cloud.delay_next_create; });
  sim.crash_and_restart_daemon();
  require_that_down_leaves_nothing(sim);
}

TEST_CASE("a cluster that fails over releases what it had in the first account") {
  simulation sim;
  sim.cloud.full = {"east"};
  auto task = server;
  task.accounts = {"east", "west"};
  const auto id = sim.launch("web", task);
  sim.run_until([&] { return sim.cloud.balancers.size() == 2; });
  if (GENERATE(false, true))
    sim.crash_and_restart_daemon();
  REQUIRE(sim.finish(id).state == request_state::succeeded);
  sim.run_for(5min);
  REQUIRE(sim.cloud.balancers.size() == 1);
  CHECK(sim.cloud.balancers.begin()->first.first.name == "west");
  CHECK(sim.broken_promises() == none);
  require_that_down_leaves_nothing(sim);
}
