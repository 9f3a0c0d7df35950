#include <catch2/catch.hpp>

#include "core/cluster/history.hpp"
#include "simulation/seeds.hpp"
#include "simulation/simulated_jobs.hpp"

using namespace aloft;
using namespace aloft::testing;
using Catch::Contains;

namespace {

const caller alice{{1000, "alice"}};
const caller bob{{1001, "bob"}};
const task_shape rented{.gpus = 2, .run = std::nullopt, .is_rented = true};

failure refusal_of(simulation& sim, const request_id& id) {
  REQUIRE(sim.run_until([&] { return sim.answers.contains(id); }));
  REQUIRE_FALSE(sim.answers.at(id));
  return sim.answers.at(id).error();
}

/// By the cloud's word.
std::ptrdiff_t machines_running(const simulation& sim) {
  return std::ranges::count_if(sim.cloud.machines, [](const auto& entry) {
    return entry.second.seen.state <= instance_state::running && !entry.second.is_ending;
  });
}

void go_to_start_of_month(simulation& sim) {
  sim.run_for(start_of_last_month(start_of_last_month(sim.time.now()) + std::chrono::days{100}) -
              sim.time.now());
}

} // namespace

TEST_CASE("of launches that come together, those beyond the cap are refused, by name of what uses it") {
  simulation sim;
  sim.budgets.set_rules({.each_user = {.gpus = 5}});
  std::vector<request_id> ids;
  for (const auto* name : {"a", "b", "c", "d"})
    ids.push_back(sim.launch(name, rented));
  const auto why = refusal_of(sim, ids[2]);
  CHECK(why.code == ec::quota_exceeded);
  CHECK(
      why.message ==
      R"(the budget of user "alice" allows 5 GPUs, and this needs 2 GPUs, beside 4 GPUs for a (2 GPUs), b (2 GPUs))");
  sim.finish(ids[1]);
  sim.crash_and_restart_daemon();
  refusal_of(sim, sim.launch("e", rented));
  sim.finish(sim.down("a"));
  CHECK(sim.finish(sim.launch("e", rented)).state == request_state::succeeded);
  sim.client = bob;
  CHECK(sim.finish(sim.launch("f", rented)).state == request_state::succeeded);
}

TEST_CASE("a workspace's cap covers all of its users, and no others") {
  simulation sim;
  sim.budgets.set_rules({.workspaces = {{"default", {.usd_per_hour = 3}}}});
  sim.finish(sim.launch("a", rented));
  sim.client = bob;
  CHECK_THAT(refusal_of(sim, sim.launch("b", rented)).message,
             Contains(R"(workspace "default" allows $3.00 an hour)"));
  sim.client.who.workspace = "other";
  CHECK(sim.finish(sim.launch("b", rented)).state == request_state::succeeded);
}

TEST_CASE("failover does not reach an offer that is dearer than the cap allows") {
  simulation sim;
  sim.budgets.set_rules({.each_user = {.usd_per_hour = 1}});
  sim.cloud.sold_out = {"spot"};
  const auto request = sim.finish(sim.launch("a", {.accounts = {"spot", "east"}, .is_rented = true}));
  CHECK_THAT(request.reason.value(), Contains("sold out") && Contains("allows $1.00 an hour"));
  CHECK_FALSE(sim.cloud.creates.contains("east"));
}

TEST_CASE("a race is only as wide as the cap, and still tries every offer") {
  simulation sim;
  sim.budgets.set_rules({.each_user = {.gpus = 2}});
  sim.cloud.full = {"east", "west"};
  const auto id = sim.launch("a", {.gpus = 2, .accounts = {"east", "west", "north"}, .race = 3});
  sim.run_for(5s);
  CHECK(sim.cloud.creates.size() == 1);
  CHECK(sim.finish(id).state == request_state::succeeded);
  CHECK(sim.status("a")->infra == "sim/north");
}

TEST_CASE("a stopped cluster holds no share, and needs one to start") {
  simulation sim;
  sim.budgets.set_rules({.each_user = {.gpus = 2}});
  sim.finish(sim.launch("a", rented));
  sim.finish(sim.stop("a"));
  sim.finish(sim.launch("b", rented));
  CHECK_THAT(sim.finish(sim.start("a")).reason.value(), Contains("allows 2 GPUs"));
  REQUIRE(sim.run_until([&] { return sim.record("a").phase == cluster_phase::stopped; }));
  CHECK(machines_running(sim) == 1);
  const auto patient = sim.start("a", {.retry_until_up = true});
  sim.run_for(5min);
  CHECK(machines_running(sim) == 1);
  sim.finish(sim.down("b"));
  CHECK(sim.finish(patient).state == request_state::succeeded);
}

TEST_CASE("managed jobs wait for their budget, in order, and hold up nobody else") {
  simulation sim;
  job_client jobs{sim};
  sim.budgets.set_rules({.each_user = {.gpus = 2}});
  const task_shape work{.gpus = 2, .run = "600 0", .is_rented = true};
  for (int i = 0; i < 3; ++i)
    jobs.submit({work});
  sim.client = bob;
  jobs.submit({work});
  sim.run_for(1min);
  CHECK(jobs.job(4).state == managed_state::running);
  CHECK_THAT(jobs.job(2).reason.value(), Contains("waiting for budget") && Contains("allows 2 GPUs"));
  CHECK(jobs.job(3).reason == "waiting for budget, behind job 2");
  CHECK(jobs.finish(3).state == managed_state::succeeded);
  CHECK(jobs.job(2).ended_at.value() <= jobs.job(3).started_at.value());
}

TEST_CASE("a job that can afford only what is sold out holds up nobody who can afford more") {
  simulation sim;
  job_client jobs{sim};
  sim.budgets.set_rules({.users = {{"alice", {.usd_per_hour = 1}}}});
  sim.cloud.sold_out = {"spot"};
  const task_shape work{.accounts = {"spot", "east"}, .is_rented = true};
  jobs.submit({work});
  sim.run_for(1min);
  sim.client = bob;
  CHECK(jobs.finish(jobs.submit({work}), 5min).state == managed_state::succeeded);
}

TEST_CASE("a sweep that is over its budget costs a refusal, and not one for each job") {
  simulation sim;
  job_client jobs{sim};
  sim.budgets.set_rules({.each_user = {.gpus = 2}});
  jobs.submit({{.gpus = 2, .run = "600 0"}}, {.num_jobs = 500});
  sim.run_for(1min);
  CHECK(sim.writes < 100);
  jobs.await(2, managed_state::running);
}

TEST_CASE("nodes that wait for a lost one are stopped when the month's money is spent") {
  simulation sim;
  go_to_start_of_month(sim);
  sim.budgets.set_rules({.each_user = {.usd_per_month = 20}});
  sim.finish(sim.launch("a", {.nodes = 2, .is_rented = true}));
  sim.cloud.preempt(sim.record("a").nodes.at(1).name, "preempted");
  sim.cloud.sold_out = {"east"};
  sim.run_for(1min);
  sim.launch("a", {.nodes = 2, .retry_until_up = true, .is_rented = true});
  sim.run_for(11h);
  CHECK(machines_running(sim) == 0);
}

TEST_CASE("a cluster that cannot be stopped goes with the month's money, if its launch said so") {
  const auto [has_cap_at_launch, action, machines_left] =
      GENERATE(table<bool, std::optional<spent_action>, int>({{true, std::nullopt, 0},
                                                              {false, std::nullopt, 1},
                                                              {true, spent_action::stop, 1},
                                                              {false, spent_action::down, 0}}));
  simulation sim;
  go_to_start_of_month(sim);
  const budget_rules rules{.each_user = {.usd_per_month = 5, .when_spent = action}};
  if (has_cap_at_launch)
    sim.budgets.set_rules(rules);
  const auto launch = sim.finish(sim.launch("a", {.is_rented = true, .can_stop = false}));
  CHECK(launch.notices.size() == (has_cap_at_launch && !action ? 1 : 0));
  sim.budgets.set_rules(rules);
  sim.crash_and_restart_daemon();
  sim.run_for(10h);
  CHECK(machines_running(sim) == machines_left);
}

TEST_CASE("a stopped cluster that somebody has started is not deleted for being stopped") {
  simulation sim;
  sim.budgets.set_rules({.each_user = {.stopped_days = 1}});
  sim.finish(sim.launch("a", rented));
  sim.finish(sim.stop("a"));
  sim.crash_and_restart_daemon(true, 25h);
  sim.cloud.power_on(sim.record("a").nodes.at(0).name);
  sim.daemon().resume();
  sim.run_for(2h);
  CHECK(machines_running(sim) == 1);
}

TEST_CASE("a job that was preempted waits if another has taken its share") {
  simulation sim;
  job_client jobs{sim};
  jobs.await(jobs.submit({{.gpus = 2, .run = "600 0", .is_rented = true}}), managed_state::running);
  sim.finish(sim.launch("a", rented));
  sim.budgets.set_rules({.each_user = {.gpus = 2}});
  sim.cloud.preempt(jobs.machines_of(1).at(0), "preempted");
  sim.run_for(1h);
  CHECK(jobs.job(1).state == managed_state::recovering);
  CHECK(machines_running(sim) == 1);
  sim.finish(sim.down("a"));
  CHECK(jobs.finish(1).state == managed_state::succeeded);
}

TEST_CASE("a month's money counts clusters that are gone, and ends the spending until the next") {
  simulation sim;
  go_to_start_of_month(sim);
  sim.budgets.set_rules({.each_user = {.usd_per_month = 20}});
  sim.finish(sim.launch("a", rented));
  sim.run_for(6h);
  sim.finish(sim.down("a"));
  sim.finish(sim.launch("b", rented));
  sim.run_for(1h);
  sim.crash_and_restart_daemon(false, 1h);
  CHECK(sim.budgets.usage_of_user(alice.who, sim.time.now()).usd_this_month == Approx(16).margin(0.1));
  sim.run_for(10min);
  CHECK_THAT(refusal_of(sim, sim.launch("c", rented)).message, Contains("allows $20.00 a month"));

  sim.run_for(10h);
  CHECK(sim.status("b")->state == cluster_state::stopped);
  CHECK_THAT(sim.status("b")->reason.value(), Contains("is spent for this month"));
  CHECK(sim.budgets.usage_of_user(alice.who, sim.time.now()).usd_this_month == Approx(20).margin(0.1));
  CHECK(sim.finish(sim.start("b")).state == request_state::failed);
  sim.crash_and_restart_daemon(false, std::chrono::days{31});
  sim.run_for(1min);
  CHECK(sim.finish(sim.start("b")).state == request_state::succeeded);
}

TEST_CASE("the ceiling on idle time reaches clusters that are up, and cannot be lifted") {
  simulation sim;
  sim.finish(sim.launch("a", rented));
  sim.budgets.set_rules({.each_user = {.idle_minutes = 30, .stopped_days = 2}});
  sim.daemon().review_budgets();
  sim.run_for(1min);
  CHECK(sim.status("a")->autostop == "30m");
  CHECK_THAT(refusal_of(sim, sim.autostop("a", {false})).message, Contains("idle for 30 minutes"));
  refusal_of(sim, sim.autostop("a", {true, 31min}));
  CHECK_THAT(sim.finish(sim.launch("b", {})).notices.at(0), Contains("autostop is set to 30m (down)"));

  sim.run_for(47h);
  CHECK(sim.status("a")->state == cluster_state::stopped);
  CHECK_FALSE(sim.status("b"));
  sim.run_for(2h);
  CHECK(sim.cloud.machines.empty());
}

TEST_CASE("no crash lets more machines run than the cap allows") {
  for (auto seed = setting("ALOFT_SEEDS", 300) / 10; seed > 0; --seed) {
    CAPTURE(seed);
    simulation sim{seed};
    sim.budgets.set_rules({.workspaces = {{"default", {.gpus = 6}}}});
    std::ptrdiff_t most = 0;
    for (int round = 0; round < 60; ++round) {
      const auto name = "c" + std::to_string(sim.time.between(0us, 5us).count());
      if (sim.time.chance(0.5))
        sim.launch(name, rented);
      else if (sim.time.chance(0.3))
        sim.stop(name);
      else if (sim.time.chance(0.5))
        sim.start(name, {.retry_until_up = sim.time.chance(0.5)});
      else
        sim.crash_and_restart_daemon();
      for (const auto end = sim.time.now() + sim.time.between(0ms, 20s); sim.step(end);)
        most = std::max(most, machines_running(sim));
    }
    CHECK(most <= 3);
    CHECK(sim.cloud.violations == none);
  }
}
