#include <catch2/catch.hpp>

#include "simulation/simulation.hpp"

using namespace aloft;
using namespace aloft::testing;
using Catch::Contains;

namespace {

void bring_up(simulation& sim, const std::string& name, const task_shape& task) {
  REQUIRE(sim.finish(sim.launch(name, task)).state == request_state::succeeded);
}

std::string machine_named(const simulation& sim, const std::string& role) {
  for (const auto& [name, machine] : sim.cloud.machines)
    if (name.ends_with(role))
      return name;
  throw std::runtime_error{"no machine is the " + role};
}

} // namespace

TEST_CASE("a launch runs setup and then run on every node, and down leaves nothing") {
  simulation sim;
  sim.cloud.has_watch = GENERATE(true, false);
  bring_up(sim, "train", {.nodes = 2, .gpus = 2, .setup = "3 0", .run = "5 0"});
  CHECK(sim.status("train")->state == cluster_state::up);
  sim.run_for(1min);
  CHECK(sim.job("train", 1).state == job_state::succeeded);
  CHECK(sim.cloud.starts.size() == 4);

  CHECK(sim.finish(sim.down("train")).state == request_state::succeeded);
  CHECK(sim.cloud.machines.empty());
  CHECK(!sim.status("train"));
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("a crash before the reply to a create leaves exactly the nodes asked for") {
  simulation sim;
  sim.cloud.drop_next_create_reply = true;
  sim.launch("train", {.nodes = 2});
  sim.run_until([&] { return !sim.cloud.machines.empty(); });
  sim.crash_and_restart_daemon();
  sim.run_for(10min);
  CHECK(sim.status("train")->state == cluster_state::up);
  CHECK(sim.cloud.machines.size() == 2);
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("a resent request takes effect once") {
  simulation sim;
  bring_up(sim, "train", {});
  const auto id = sim.exec("train");
  sim.resend(id);
  sim.finish(id);
  sim.crash_and_restart_daemon();
  sim.resend(id);
  CHECK(sim.finish(sim.exec("train")).jobs == std::vector<job_id>{3});
  CHECK(sim.answers.at(id)->jobs == std::vector<job_id>{2});
}

TEST_CASE("a full account is left within its patience, and its nodes are deleted") {
  simulation sim;
  sim.cloud.full = {"east"};
  const auto began = sim.time.now();
  bring_up(sim, "train", {.nodes = 2, .accounts = {"east", "west"}});
  CHECK(sim.time.now() - began < 20s);
  CHECK(sim.status("train")->infra == "sim/west");
  sim.run_for(1min);
  CHECK(sim.cloud.machines.size() == 2);
}

TEST_CASE("a launch that fails everywhere names each attempt, fails its job and leaves nothing") {
  simulation sim;
  sim.cloud.full = {"east"};
  sim.cloud.down = {"west"};
  const auto request = sim.finish(sim.launch("train", {.accounts = {"east", "west"}}));
  CHECK(request.state == request_state::failed);
  CHECK_THAT(*request.reason, Contains("sim/east") && Contains("0/3 nodes are available") &&
                                  Contains("sim/west") && Contains("connection was refused"));
  CHECK(sim.job("train", 1).state == job_state::failed);
  CHECK(sim.cloud.machines.empty());
  CHECK(!sim.status("train"));
}

TEST_CASE("--retry-until-up survives a restart") {
  simulation sim;
  sim.cloud.full = {"east"};
  const auto id = sim.launch("train", {.retry_until_up = true});
  sim.run_for(5min);
  CHECK(sim.status("train")->state == cluster_state::provisioning);
  sim.crash_and_restart_daemon();
  sim.cloud.full.clear();
  CHECK(sim.finish(id).state == request_state::succeeded);
  sim.run_for(1min);
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("down interrupts a launch at any step") {
  for (int steps = 0; steps < 80; ++steps) {
    CAPTURE(steps);
    simulation sim{static_cast<std::uint64_t>(steps)};
    sim.launch("train", {.nodes = 2, .setup = "1 0", .run = "100000 0"});
    for (int i = 0; i < steps; ++i)
      sim.step();
    sim.finish(sim.down("train"));
    CHECK(sim.job("train", 1).state == job_state::cancelled);
    sim.run_for(1min);
    CHECK(sim.cloud.machines.empty());
    CHECK(sim.broken_promises() == none);
  }
}

TEST_CASE("a record stays, across restarts, until the provider confirms that its nodes are gone") {
  simulation sim;
  bring_up(sim, "train", {});
  sim.cloud.down = {"east"};
  const auto id = sim.down("train");
  sim.run_for(10min);
  sim.crash_and_restart_daemon();
  sim.run_for(10min);
  CHECK(sim.status("train")->state == cluster_state::terminating);
  CHECK_THAT(*sim.status("train")->reason, Contains("connection was refused"));
  sim.cloud.down.clear();
  CHECK(sim.finish(id).state == request_state::succeeded);
  CHECK(sim.cloud.machines.empty());
}

TEST_CASE("a forced forget lists what may still bill, and the sweep deletes it when it can") {
  simulation sim;
  bring_up(sim, "train", {});
  const auto node = machine_named(sim, "head");
  sim.cloud.down = {"east"};
  const auto request = sim.finish(sim.down("train", true));
  REQUIRE(request.notices.size() == 1);
  CHECK_THAT(request.notices[0], Contains(node) && Contains("may still exist and bill"));
  CHECK(!sim.status("train"));

  sim.cloud.down.clear();
  sim.cloud.add_machine("a-stranger", {"unknown-1"}, {"sim", "east"});
  sim.crash_and_restart_daemon();
  bring_up(sim, "other", {});
  sim.run_for(1min);
  CHECK(!sim.cloud.machines.contains(node));
  CHECK(sim.cloud.machines.contains("a-stranger"));
}

TEST_CASE("a lost node stops the other ranks, keeps its cause, and alone is replaced by the next launch") {
  simulation sim;
  bring_up(sim, "train", {.nodes = 3, .run = "100000 0"});
  sim.run_for(10s);
  const auto head = machine_named(sim, "head");
  const auto lost_at = sim.time.now();
  sim.cloud.preempt(machine_named(sim, "worker1"), "Evicted: low on memory");
  sim.run_for(5s);
  CHECK(sim.job("train", 1).state == job_state::failed);
  CHECK_THAT(*sim.job("train", 1).reason, Contains("worker1") && Contains("Evicted"));
  const auto status = sim.status("train").value();
  CHECK(status.state == cluster_state::degraded);
  CHECK_THAT(*status.reason, Contains("Evicted: low on memory"));
  CHECK(status.since >= lost_at);

  bring_up(sim, "train", {.nodes = 3});
  sim.run_for(1min);
  CHECK(sim.status("train")->state == cluster_state::up);
  CHECK(sim.cloud.machines.size() == 3);
  CHECK(sim.cloud.machines.contains(head));
  CHECK(sim.job("train", 2).state == job_state::succeeded);
}

TEST_CASE("a node that went while the daemon was away is noticed") {
  simulation sim;
  bring_up(sim, "train", {});
  // In the first case, the listings at the restart are too early to prove anything.
  const auto [age, time_to_notice] = GENERATE(table<duration, duration>({{0s, 30s}, {1min, 5s}}));
  sim.run_for(age);
  sim.cloud.machines.clear();
  sim.crash_and_restart_daemon();
  sim.run_for(time_to_notice);
  CHECK(sim.status("train")->state == cluster_state::degraded);
}

TEST_CASE("jobs that were queued before a repair neither fail with it nor run on a node that is not set up") {
  simulation sim;
  bring_up(sim, "train", {.nodes = 2, .gpus = 1, .run = "0 0"});
  sim.run_for(10s);
  sim.cloud.preempt(machine_named(sim, "worker1"), "preempted");
  sim.run_for(1s);
  sim.finish(sim.exec("train", {.gpus = 1, .run = "600 0"}));
  sim.finish(sim.exec("train", {.gpus = 1}));
  const bool has_room = GENERATE(true, false);
  if (!has_room)
    sim.cloud.full = {"east"};
  sim.finish(sim.launch("train", {.nodes = 2, .gpus = 1, .setup = "5 0"}));
  sim.run_for(1h);
  CHECK(sim.job("train", 3).state == job_state::succeeded);
  CHECK(sim.job("train", 4).state == (has_room ? job_state::succeeded : job_state::failed));
  if (has_room)
    CHECK(sim.job("train", 3).started_at > sim.job("train", 4).started_at);
}

TEST_CASE("a long queue keeps its order, lets jobs without GPUs pass, and can be cancelled from its middle") {
  simulation sim;
  bring_up(sim, "train", {.gpus = 1, .run = "600 0"});
  for (int i = 0; i < 20; ++i)
    sim.finish(sim.exec("train", {.gpus = 1, .run = "10 0"}));
  sim.finish(sim.exec("train"));
  sim.finish(sim.cancel("train", {12}));
  sim.run_for(1min);
  CHECK(sim.job("train", 12).state == job_state::cancelled);
  CHECK(sim.job("train", 22).state == job_state::succeeded);
  if (GENERATE(false, true))
    sim.crash_and_restart_daemon();
  REQUIRE(sim.run_until([&] { return sim.job("train", 15).state == job_state::running; }));
  CHECK(sim.job("train", 14).state == job_state::succeeded);
  CHECK(sim.job("train", 16).reason == "waiting for 1 free GPU on 1 node");
  CHECK(sim.job("train", 17).reason == "waiting behind an earlier job");
  sim.finish(sim.down("train"));
  CHECK(sim.job("train", 21).state == job_state::cancelled);
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("a daemon that was away during a down still collects the end of its jobs") {
  simulation sim;
  bring_up(sim, "train", {.run = "100000 0"});
  sim.run_for(10s);
  const auto id = sim.down("train");
  sim.run_until([&] { return sim.request(id).has_value(); });
  sim.crash_and_restart_daemon(true);
  sim.run_for(1h);
  sim.crash_and_restart_daemon();
  sim.finish(id);
  CHECK(sim.job("train", 1).run_steps.at(0).end->exit_code == 143);
}

TEST_CASE("commands that come before a restarted daemon has loaded their clusters wait for that") {
  simulation sim;
  std::vector<request_id> requests;
  for (int i = 0; i < 200; ++i)
    sim.launch("c" + std::to_string(i), {.run = "100 0"});
  sim.run_for(1min);
  for (int i = 0; i < 200; i += 2)
    requests.push_back(sim.down("c" + std::to_string(i)));
  const bool is_held = GENERATE(false, true);
  sim.crash_and_restart_daemon(is_held);
  sim.daemon().resume();
  sim.run_for(1h);
  for (int i = 0; i < 200; ++i) {
    const auto name = "c" + std::to_string(i);
    const bool went = i % 2 == 0 && sim.answers.at(requests[static_cast<size_t>(i / 2)]).has_value();
    CHECK((went || is_held || i % 2 == 1));
    CHECK(sim.job(name, 1).state == (went ? job_state::cancelled : job_state::succeeded));
  }
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("a damaged record keeps no other cluster from being taken down") {
  simulation sim;
  bring_up(sim, "train", {});
  sim.disk.entries["cluster/a"] = "{";
  sim.crash_and_restart_daemon();
  CHECK(sim.finish(sim.down("train")).state == request_state::succeeded);
}

TEST_CASE("the name of a cluster whose job is damaged can be used again, across restarts") {
  simulation sim;
  bring_up(sim, "train", {.run = "600 0"});
  const auto first = sim.record("train").id;
  sim.disk.entries.at("job/" + first.text + "/000000000001") = "{";
  sim.crash_and_restart_daemon();
  const auto second = sim.finish(sim.launch("train")).cluster_id;
  sim.crash_and_restart_daemon();
  CHECK(second != first);
  CHECK(sim.finish(sim.down("train")).cluster_id == second);
}

TEST_CASE("unreachable is not lost: a silent provider and cut links end no job and erase no record") {
  simulation sim;
  bring_up(sim, "train", {.run = "600 0"});
  sim.run_for(10s);
  sim.cloud.links_are_cut = true;
  sim.cloud.down = {"east"};
  sim.crash_and_restart_daemon();
  sim.run_for(1h);
  CHECK(sim.status("train")->state == cluster_state::unreachable);
  CHECK(sim.job("train", 1).state == job_state::running);
  sim.cloud.links_are_cut = false;
  sim.cloud.down.clear();
  sim.run_for(1min);
  CHECK(sim.status("train")->state == cluster_state::up);
  CHECK(sim.job("train", 1).state == job_state::succeeded);
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("nodes whose agent cannot start are kept for a look, and down works") {
  simulation sim;
  sim.cloud.agent_is_unsupported = true;
  CHECK_THAT(*sim.finish(sim.launch("train")).reason, Contains("RISC-V"));
  CHECK(sim.status("train")->state == cluster_state::failed);
  CHECK(sim.cloud.machines.size() == 1);
  sim.finish(sim.down("train"));
  CHECK(sim.cloud.machines.empty());
}

TEST_CASE("an actor that dies restarts from its record, and is set aside after three deaths") {
  simulation sim;
  SECTION("twice") {
    sim.cloud.attaches_that_throw = 2;
    bring_up(sim, "train", {});
  }
  SECTION("always") {
    sim.cloud.attaches_that_throw = 1000;
    CHECK_THAT(*sim.finish(sim.launch("train")).reason, Contains("a planted bug"));
    CHECK(sim.cloud.attaches_that_throw == 997);
    CHECK(sim.status("train")->state == cluster_state::failed);
  }
  sim.finish(sim.down("train"));
  CHECK(sim.cloud.machines.empty());
  CHECK(sim.broken_promises() == none);
}

TEST_CASE("200 launches that wait on a provider hold up neither status nor down") {
  simulation sim;
  bring_up(sim, "old", {.run = std::nullopt});
  sim.cloud.hanging = {"east"};
  for (int i = 0; i < 200; ++i)
    sim.launch("waiting-" + std::to_string(i));
  sim.run_for(1s);
  CHECK(sim.status("waiting-7")->state == cluster_state::provisioning);
  const auto began = sim.time.now();
  sim.finish(sim.down("old"));
  CHECK(sim.time.now() - began < 1s);
}

TEST_CASE("writes that wait together share a sync, and clusters share a watch") {
  simulation sim;
  for (int i = 0; i < 100; ++i)
    sim.launch("c" + std::to_string(i));
  sim.run_until([&] { return sim.answers.size() == 100; });
  CHECK(sim.writes <= 3);
  sim.run_for(1h);
  CHECK(sim.cloud.machines.size() == 100);
  CHECK(sim.cloud.listings == 0);
}

TEST_CASE("while writes fail, nothing is acknowledged or created, and the health check fails") {
  simulation sim;
  sim.disk_is_full = true;
  const auto id = sim.launch("train");
  sim.run_for(1min);
  CHECK(sim.answers.empty());
  CHECK(sim.cloud.machines.empty());
  CHECK(sim.health().error().code == ec::no_space);
  sim.disk_is_full = false;
  CHECK(sim.finish(id).state == request_state::succeeded);
  CHECK(sim.health());
}

TEST_CASE("a held daemon shows its clusters and does nothing until it is resumed") {
  simulation sim;
  const auto id = sim.launch("train");
  sim.run_until([&] { return sim.request(id).has_value(); });
  sim.crash_and_restart_daemon(true);
  const auto refused = sim.down("train");
  sim.run_for(1h);
  CHECK(sim.status("train")->state == cluster_state::provisioning);
  CHECK(sim.cloud.machines.empty());
  CHECK(sim.answers.at(refused).error().code == ec::held);
  sim.daemon().resume();
  CHECK(sim.finish(id).state == request_state::succeeded);
}

TEST_CASE("a job's variables are stored only encrypted, and only until it ends") {
  simulation sim;
  bring_up(sim, "train", {.run = "60 0"});
  const auto count = [&](const std::string& prefix) {
    return std::ranges::count_if(sim.disk.entries,
                                 [&](const auto& entry) { return entry.first.starts_with(prefix); });
  };
  CHECK(count("work/") == 1);
  for (const auto& [key, value] : sim.disk.entries)
    CHECK_THAT(value, !Contains("a-secret"));
  sim.run_for(2min);
  CHECK(sim.cloud.started_with.begin()->second.environment.at("TOKEN") == "a-secret");
  CHECK(count("work/") == 0);
}
