#include <catch2/catch.hpp>

#include "simulation/simulation.hpp"

using namespace aloft;
using namespace aloft::testing;
using Catch::Contains;

namespace {

const task_shape with_data{.volumes = {"data"}};

template <class T>
std::string error_of(const result<T>& outcome) {
  return outcome ? "no error" : outcome.error().message;
}

std::string refusal_text(simulation& sim, const request_id& id) {
  sim.run_until([&] { return sim.answers.contains(id); });
  return error_of(sim.answers.at(id));
}

/// False if all had come to rest before.
bool take_steps(simulation& sim, int steps) {
  const auto end = sim.time.now() + 1min;
  for (int i = 0; i < steps; ++i)
    if (!sim.step(end))
      return false;
  return true;
}

} // namespace

TEST_CASE("a crash between any two steps of an apply leaves exactly one disk, and it is tracked") {
  bool had_more_to_do = true;
  for (int steps = 0; had_more_to_do; ++steps) {
    CAPTURE(steps);
    simulation sim;
    const auto order = sim.apply_volume("data");
    had_more_to_do = take_steps(sim, steps);
    sim.crash_and_restart_daemon();
    REQUIRE(sim.finish(order));
    REQUIRE(sim.volume("data").value().phase == volume_phase::created);
    sim.run_for(5min);
    REQUIRE(sim.cloud.disks.size() == 1);
    REQUIRE(sim.broken_promises() == none);
  }
}

TEST_CASE("a crash between any two steps of a deletion leaves no disk and no record") {
  bool had_more_to_do = true;
  for (int steps = 0; had_more_to_do; ++steps) {
    CAPTURE(steps);
    simulation sim;
    REQUIRE(sim.finish(sim.apply_volume("data")));
    const auto order = sim.delete_volume("data");
    had_more_to_do = take_steps(sim, steps);
    sim.crash_and_restart_daemon();
    REQUIRE(sim.finish(order));
    REQUIRE(sim.cloud.disks.empty());
    REQUIRE(!sim.volume("data"));
  }
}

TEST_CASE("a create that lands after the volume's deletion is deleted too") {
  simulation sim;
  sim.cloud.delay_next_create = true;
  const auto order = sim.apply_volume("data");
  if (GENERATE(false, true)) {
    sim.run_until([&] { return !sim.cloud.delay_next_create; });
    sim.crash_and_restart_daemon();
  }
  REQUIRE(sim.finish(order));
  CHECK(sim.finish(sim.delete_volume("data")));
  sim.run_for(5min);
  CHECK(sim.cloud.disks.empty());
}

TEST_CASE("an apply that fails leaves nothing, even if an earlier try lands late") {
  simulation sim;
  const bool lands_late = sim.cloud.delay_next_create = GENERATE(false, true);
  const auto order = sim.apply_volume("data");
  sim.run_until([&] { return !sim.cloud.delay_next_create; });
  sim.cloud.refuses_disks = true;
  CHECK_THAT(error_of(sim.finish(order)), Contains("cannot create volume \"data\": there is no such"));
  CHECK(sim.volume("data").has_value() == lands_late);
  sim.run_for(5min);
  CHECK(!sim.volume("data"));
  CHECK(sim.cloud.disks.empty());
}

TEST_CASE("a deletion is retried across restarts until the provider confirms it") {
  simulation sim;
  REQUIRE(sim.finish(sim.apply_volume("data")));
  sim.cloud.down = {"east"};
  CHECK_THAT(error_of(sim.finish(sim.delete_volume("data"))),
             Contains("not deleted yet: the connection was refused"));
  sim.crash_and_restart_daemon();
  sim.run_for(1h);
  CHECK_THAT(refusal_text(sim, sim.launch("train", with_data)), Contains("is being deleted"));
  CHECK_THAT(error_of(sim.finish(sim.apply_volume("data"))), Contains("is being deleted"));
  sim.cloud.down.clear();
  sim.run_for(5min);
  CHECK(sim.cloud.disks.empty());
  CHECK(!sim.volume("data"));
}

TEST_CASE("--purge forgets a volume whose provider is dead or silent, and says what is left") {
  simulation sim;
  REQUIRE(sim.finish(sim.apply_volume("data")));
  (GENERATE(false, true) ? sim.cloud.down : sim.cloud.hanging) = {"east"};
  CHECK_THAT(sim.finish(sim.delete_volume("data", true)).value().notices.at(0),
             Contains(sim.cloud.disks.begin()->first) && Contains("may still exist"));
  CHECK(!sim.volume("data"));
}

TEST_CASE("a deletion that meets somebody else's pod is called off") {
  simulation sim;
  REQUIRE(sim.finish(sim.apply_volume("data")));
  auto& disk = sim.cloud.disks.begin()->second;
  disk.has_foreign_user = true;
  CHECK_THAT(error_of(sim.finish(sim.delete_volume("data", GENERATE(false, true)))), Contains("backup"));
  disk.has_foreign_user = false;
  sim.crash_and_restart_daemon();
  sim.run_for(1h);
  CHECK(sim.cloud.disks.size() == 1);
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("a held daemon creates and deletes no volume until it is resumed") {
  simulation sim;
  REQUIRE(sim.finish(sim.apply_volume("old")));
  sim.cloud.down = {"east"};
  sim.finish(sim.delete_volume("old"));
  const auto order = sim.apply_volume("new");
  sim.run_until([&] { return sim.volume("new").has_value(); });
  sim.crash_and_restart_daemon(true);
  sim.run_for(1s);
  sim.cloud.down.clear();
  CHECK(sim.finish(order).error().code == ec::held);
  sim.run_for(1h);
  CHECK(sim.cloud.disks.size() == 1);
  CHECK(sim.cloud.disks.contains(sim.volume("old")->backing->id));
  sim.daemon().resume();
  sim.run_for(5min);
  CHECK((sim.volume("new") && !sim.volume("old")));
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("a cluster holds its volume from admission until it is gone, across restarts") {
  simulation sim;
  REQUIRE(sim.finish(sim.apply_volume("data")));
  const auto is_held = [&] {
    CHECK_THAT(refusal_text(sim, sim.launch("other", with_data)), Contains("in use by cluster \"train\""));
    CHECK_THAT(error_of(sim.finish(sim.delete_volume("data", true))),
               Contains("in use by cluster \"train\""));
  };
  sim.cloud.full = {"east"};
  const auto first = sim.launch("train", {.retry_until_up = true, .volumes = {"data"}});
  sim.run_for(1min);
  is_held();
  sim.crash_and_restart_daemon();
  is_held();
  sim.cloud.full.clear();
  CHECK(sim.finish(first).state == request_state::succeeded);
  CHECK(sim.finish(sim.launch("train", with_data)).state == request_state::succeeded);
  sim.cloud.down = {"east"};
  const auto teardown = sim.down("train");
  sim.run_for(1min);
  is_held();
  sim.cloud.down.clear();
  sim.finish(teardown);
  CHECK(sim.finish(sim.launch("other", with_data)).state == request_state::succeeded);
}

TEST_CASE("of two launches that race for a volume, under one name or two, exactly one gets it") {
  const auto second_name = GENERATE(as<std::string>{}, "data", "alias");
  for (int steps = 0; steps < 30; ++steps) {
    CAPTURE(steps);
    simulation sim{static_cast<std::uint64_t>(steps)};
    REQUIRE(sim.finish(sim.apply_volume("data")));
    REQUIRE(sim.finish(sim.apply_volume("alias", {}, sim.volume("data")->backing->id)));
    const auto one = sim.launch("one", with_data);
    const auto two = sim.launch("two", {.volumes = {second_name}});
    take_steps(sim, steps);
    sim.crash_and_restart_daemon();
    sim.run_for(5min);
    REQUIRE(sim.answers.at(one).has_value() != sim.answers.at(two).has_value());
    REQUIRE(sim.cloud.machines.size() == 1);
    REQUIRE(sim.broken_promises() == none);
  }
}

TEST_CASE("of a launch and a deletion that race, exactly one succeeds") {
  const bool launches_first = GENERATE(false, true);
  for (int steps = 0; steps < 30; ++steps) {
    CAPTURE(steps, launches_first);
    simulation sim{static_cast<std::uint64_t>(steps)};
    REQUIRE(sim.finish(sim.apply_volume("data")));
    auto launch = launches_first ? sim.launch("train", with_data) : request_id{};
    const auto deletion = sim.delete_volume("data");
    if (!launches_first)
      launch = sim.launch("train", with_data);
    take_steps(sim, steps);
    sim.crash_and_restart_daemon();
    sim.run_for(5min);
    REQUIRE(sim.answers.at(launch).has_value() != sim.finish(deletion).has_value());
    REQUIRE(sim.cloud.machines.size() == sim.cloud.disks.size());
    REQUIRE(sim.broken_promises() == none);
  }
}

TEST_CASE("clusters share a ReadWriteMany volume, and one's teardown leaves the other's hold") {
  simulation sim;
  REQUIRE(sim.finish(sim.apply_volume("data", volume_access::read_write_many)));
  for (const auto* name : {"one", "two"})
    CHECK(sim.finish(sim.launch(name, with_data)).state == request_state::succeeded);
  sim.finish(sim.down("one"));
  CHECK_THAT(error_of(sim.finish(sim.delete_volume("data"))), Catch::EndsWith("in use by cluster \"two\""));
}
