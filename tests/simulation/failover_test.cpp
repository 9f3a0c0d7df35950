#include <catch2/catch.hpp>

#include "simulation/simulation.hpp"

using namespace aloft;
using namespace aloft::testing;
using Catch::Contains;

namespace {

std::vector<std::string> regions(int count) {
  std::vector<std::string> names;
  for (int i = 1; i <= count; ++i)
    names.push_back("region" + std::to_string(i));
  return names;
}

std::string journal_of(const simulation& sim, const std::string& name) {
  std::string text;
  const auto lines = sim.records.journal(sim.record(name).id).value();
  for (const auto& line : lines)
    text += line.text + '\n';
  return text;
}

} // namespace

TEST_CASE("a node that waits in a queue costs nothing") {
  simulation sim;
  sim.cloud.full = {"east"};
  sim.launch("train", {.is_rented = true});
  sim.run_for(9s);
  REQUIRE(sim.cloud.machines.size() == 1);
  CHECK(sim.record("train").meter.usd_per_hour == 0);
}

TEST_CASE("a race through 20 regions, of which 19 refuse, takes four rounds and leaves one machine") {
  simulation sim;
  const auto all = regions(20);
  sim.cloud.sold_out = {all.begin(), all.end() - 1};
  sim.cloud.refusal_time = 3s;
  const auto began_at = sim.time.now();
  const auto id = sim.launch("train", {.accounts = all, .race = 5, .is_rented = true});
  REQUIRE(sim.run_until([&] { return !sim.cloud.machines.empty(); }));
  CHECK(sim.time.now() - began_at < 11s);
  CHECK(sim.finish(id).state == request_state::succeeded);
  CHECK(sim.status("train")->infra == "sim/region20");
  CHECK(sim.cloud.creates.size() == 20);
  sim.run_for(5min);
  CHECK(sim.cloud.machines.size() == 1);
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("a race that several offers would win keeps exactly one, whenever the daemon dies") {
  const task_shape task{
      .nodes = 2, .accounts = regions(5), .ports = {{80, 80}}, .race = 3, .is_rented = true};
  for (int steps = 0; steps < 400; steps += 3) {
    CAPTURE(steps);
    simulation sim{static_cast<std::uint64_t>(steps)};
    const auto id = sim.launch("train", task);
    for (int i = 0; i < steps; ++i)
      sim.step(sim.time.now() + 5s);
    sim.crash_and_restart_daemon();
    sim.run_for(5min);
    REQUIRE(sim.request(id).value().state == request_state::succeeded);
    REQUIRE(sim.cloud.creates.size() == 3);
    REQUIRE(sim.cloud.machines.size() == 2);
    REQUIRE(sim.cloud.balancers.size() == 1);
    REQUIRE(sim.cloud.starts.size() == 2);
    REQUIRE(sim.broken_promises() == none);
  }
}

TEST_CASE("a down in mid-race deletes every rival, also one that lands late") {
  simulation sim;
  sim.cloud.delay_next_create = true;
  const auto id = sim.launch("train", {.accounts = regions(3), .race = 3, .is_rented = true});
  sim.run_until([&] { return sim.cloud.machines.size() == 2; });
  CHECK(sim.finish(sim.down("train")).state == request_state::succeeded);
  CHECK(sim.request(id)->state == request_state::cancelled);
  sim.run_for(1min);
  CHECK(sim.cloud.machines.empty());
}

TEST_CASE("500 launches learn from the first few that their first choice is sold out") {
  simulation sim;
  sim.cloud.has_watch = false;
  sim.cloud.sold_out = {"east"};
  sim.cloud.refusal_time = 3s;
  for (int i = 0; i < 500; ++i)
    sim.launch("run" + std::to_string(i),
               {.run = std::nullopt, .accounts = {"east", "west"}, .is_rented = true});
  sim.run_for(2min);
  CHECK(sim.cloud.creates["east"] == 4);
  CHECK(sim.cloud.machines.size() == 500);

  // One listing a minute serves them all, and the region that they left is no longer asked.
  sim.run_for(5min);
  const auto before = sim.cloud.listings;
  sim.run_for(10min);
  CHECK(sim.cloud.listings - before <= 10);
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("a refusal is remembered for some minutes, but a launch with no other hope asks again sooner") {
  simulation sim;
  sim.cloud.sold_out = {"east"};
  const task_shape either{.accounts = {"east", "west"}, .is_rented = true};
  const task_shape only_east{.is_rented = true};
  sim.finish(sim.launch("first", either));
  CHECK_THAT(sim.finish(sim.launch("at-once", only_east)).reason.value(),
             Contains("sold out (not asked again"));
  sim.run_for(1min);
  sim.finish(sim.launch("second", either));
  CHECK(sim.cloud.creates["east"] == 1);

  SECTION("it is forgotten") {
    sim.cloud.sold_out.clear();
    sim.run_for(3min);
  }
  SECTION("a success ends it") {
    sim.cloud.sold_out.clear();
    CHECK(sim.finish(sim.launch("insistent", only_east)).state == request_state::succeeded);
  }
  sim.finish(sim.launch("third", either));
  CHECK(sim.status("third")->infra == "sim/east");
}

TEST_CASE("a full quota is remembered until one of our nodes there is gone") {
  simulation sim;
  sim.cloud.has_watch = false;
  const task_shape either{.accounts = {"east", "west"}, .is_rented = true};
  sim.finish(sim.launch("holder", either));
  sim.cloud.sold_out = {"east"};
  sim.cloud.refusal = {ec::quota_exceeded, "the quota is used up", "", reach::region};
  sim.finish(sim.launch("first", either));
  sim.finish(sim.launch("second", either));
  CHECK(sim.cloud.creates["east"] == 2);
  sim.cloud.sold_out.clear();
  sim.finish(sim.down("holder"));
  sim.finish(sim.launch("third", either));
  CHECK(sim.status("third")->infra == "sim/east");
}

TEST_CASE("the last error names each attempt, and the journal outlives the cluster") {
  simulation sim;
  sim.cloud.sold_out = {"east", "west"};
  sim.cloud.down = {"north"};
  sim.cloud.stuck = {"south"};
  const auto ended =
      sim.finish(sim.launch("train", {.accounts = {"east", "north", "south", "west"}, .is_rented = true}));
  CHECK_THAT(ended.reason.value(),
             Contains("on sim/east (2 CPUs, 8 GiB), sim/west (2 CPUs, 8 GiB): it is sold out") &&
                 Contains("sim/north (2 CPUs, 8 GiB): the connection was refused") &&
                 Contains("the head node did not run within 600 s"));
  sim.run_for(1min);
  CHECK(sim.cloud.machines.empty());
  CHECK_THAT(
      journal_of(sim, "train"),
      Contains("attempt 4 on sim/west (2 CPUs, 8 GiB) failed: it is sold out") && Catch::EndsWith("gone\n"));
}

TEST_CASE("a launch that retries goes through all offers again, across restarts") {
  simulation sim;
  sim.cloud.sold_out = {"east", "west"};
  const auto id =
      sim.launch("train", {.accounts = {"east", "west"}, .retry_until_up = true, .is_rented = true});
  sim.run_for(10min);
  sim.crash_and_restart_daemon();
  sim.run_for(10min);
  sim.cloud.sold_out = {"east"};
  const auto freed_at = sim.time.now();
  CHECK(sim.finish(id).state == request_state::succeeded);
  CHECK(sim.time.now() - freed_at < 45s);
  CHECK(sim.status("train")->infra == "sim/west");
  CHECK(!sim.disk.entries.contains("offers/c1"));
}

TEST_CASE("a node that the listing lacks at first is deleted all the same") {
  simulation sim{GENERATE(range(1U, 10U))};
  sim.cloud.has_watch = false;
  sim.cloud.listings_lag = true;
  sim.launch("train", {.is_rented = true});
  sim.run_until([&] { return !sim.cloud.machines.empty(); });
  CHECK(sim.finish(sim.down("train")).state == request_state::succeeded);
  CHECK(sim.cloud.machines.empty());
}

TEST_CASE("the sweep deletes what finished attempts left, and nothing else") {
  simulation sim;
  sim.cloud.has_watch = GENERATE(true, false);
  const account east{"sim", "east"};
  sim.finish(sim.launch("resident"));
  sim.finish(sim.launch("gone"));
  sim.finish(sim.down("gone"));
  sim.cloud.sold_out = {"east"};
  sim.finish(sim.launch("moved", {.accounts = {"east", "west"}}));

  sim.cloud.add_machine("of-a-past-cluster", {"c2-1"}, east);
  sim.cloud.add_machine("of-a-past-attempt", {"c3-1"}, east);
  sim.cloud.add_machine("of-a-twin", {"c3-7"}, east);
  sim.cloud.add_machine("of-no-record", {"c9-1"}, east);
  sim.cloud.balancers[{east, {"c2"}}] = {{80, 80}};
  sim.cloud.balancers[{east, {"c9"}}] = {{80, 80}};
  sim.run_for(1h);
  std::vector<std::string> left;
  for (const auto& [name, machine] : sim.cloud.machines)
    left.push_back(name);
  CHECK(left ==
        std::vector<std::string>{"moved-c3-2-head", "of-a-twin", "of-no-record", "resident-c1-1-head"});
  CHECK(sim.cloud.balancers.size() == 1);
  CHECK(sim.cloud.balancers.contains({east, {"c9"}}));
}
