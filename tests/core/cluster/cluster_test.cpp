#include <catch2/catch.hpp>

#include "core/cluster/admission.hpp"
#include "core/cluster/callers.hpp"
#include "core/cluster/lifecycle.hpp"
#include "core/cluster/views.hpp"

using namespace aloft;
using Catch::Contains;

namespace {

const offer two_gpus{.account = {"sim"},
                     .region = "east",
                     .cpus = 2,
                     .accelerator = "H100",
                     .accelerator_count = 2,
                     .image = "ubuntu",
                     .settling_time = 30s};

resources with_gpus(double count, const std::string& model = "H100") {
  return count > 0 ? resources{.accelerators = accelerator_request{model, count}} : resources{};
}

/// A cluster that is moved by hand.
struct bench {
  timestamp now{1000h};
  cluster state;
  std::vector<effect> effects;

  explicit bench(int nodes) {
    const launch_command launch{.job = {.num_nodes = nodes, .alternatives = {{}}},
                                .offers = std::vector{two_gpus}};
    state = found_cluster({{"first"}, "My_Run.2", alice, {}, launch}, {"c1"}, now).value();
    move_on();
  }

  void move_on() { effects = advance(state, now, {}).effects; }

  void tell(const event& what) {
    apply(state, what, now);
    move_on();
  }

  instance seen(size_t rank, instance_state as) const {
    const auto& node = state.record.nodes.at(rank);
    return {.name = node.name, .token = node.token, .state = as, .devices = {"GPU-a", "GPU-b"}};
  }

  bench& up() {
    create_outcome outcome;
    for (size_t rank = 0; rank < state.record.nodes.size(); ++rank)
      outcome.instances.push_back(seen(rank, instance_state::running));
    tell(events::created{{"c1-1"}, outcome});
    for (const auto& one : outcome.instances)
      tell(events::attached{one.name, {}, state.record.attempt});
    return *this;
  }

  void order(decltype(command::action) action) {
    const command next{
        {std::to_string(state.requests.size())}, state.record.name, alice, {}, std::move(action)};
    REQUIRE(admit(state, next, now));
    move_on();
  }

  const job_record& exec(double gpus, int nodes = 1, job_work work = {.run = "x"}) {
    order(exec_command{{.num_nodes = nodes, .alternatives = {with_gpus(gpus)}, .work = std::move(work)}});
    return state.jobs.rbegin()->second.record;
  }

  void end(job_id job, int code, int rank = 0, stage which = stage::run) {
    tell(events::step_returned{{{"c1"}, job, which, rank}, step_end{code}});
  }
};

} // namespace

TEST_CASE("nodes are named in a form that every provider takes") {
  CHECK(bench{2}.state.record.nodes.at(1).name == "my-run-2-c1-1-worker1");
}

TEST_CASE("fractions share a GPU, and leave whole ones free") {
  bench cluster{1};
  cluster.up();
  CHECK(cluster.exec(0.5).placements.at(0).gpus == std::vector{0});
  CHECK(cluster.exec(0.5).placements.at(0).gpus == std::vector{0});
  CHECK(cluster.exec(1).placements.at(0).gpus == std::vector{1});
  CHECK(std::get<effects::run>(cluster.effects.at(0)).step.environment.at("CUDA_VISIBLE_DEVICES") == "GPU-b");
  CHECK(cluster.exec(0.5).state == job_state::pending);
}

TEST_CASE("a job takes all of its nodes at once, and smaller ones do not starve it") {
  bench cluster{2};
  cluster.up().exec(1);
  const auto& wide = cluster.exec(2, 2);
  const auto& small = cluster.exec(1);
  CHECK(wide.reason == "waiting for 2 free GPUs on 2 nodes");
  CHECK(small.state == job_state::pending);
  CHECK(cluster.exec(0).state == job_state::running);
  cluster.end(1, 0);
  CHECK(wide.state == job_state::running);
  CHECK(small.state == job_state::pending);
}

TEST_CASE("a node runs two jobs for each of its CPUs") {
  bench cluster{1};
  cluster.up();
  for (int i = 0; i < 4; ++i)
    CHECK(cluster.exec(0).state == job_state::running);
  CHECK_THAT(cluster.exec(0).reason.value(), Contains("free CPU"));
  CHECK(cluster.exec(0).reason == "waiting behind an earlier job");
}

TEST_CASE("later jobs wait for a setup") {
  bench cluster{1};
  cluster.up().exec(0, 1, {.setup = "x", .run = "x"});
  const auto& later = cluster.exec(0);
  CHECK(later.state == job_state::pending);
  cluster.end(1, 0, 0, stage::setup);
  CHECK(later.state == job_state::running);
}

TEST_CASE("the first failure is the one recorded, and GPUs are held until every rank has stopped") {
  bench cluster{2};
  const auto& job = cluster.up().exec(2, 2);
  const auto& next = cluster.exec(2);
  cluster.end(1, 7, 1);
  CHECK(std::get<effects::cancel>(cluster.effects.at(0)).step.rank == 0);
  CHECK(next.state == job_state::pending);
  cluster.end(1, 143, 0);
  CHECK(job.state == job_state::failed);
  CHECK(job.exit_code == 7);
  CHECK(job.reason == "run on rank 1 exited with code 7");
  CHECK(next.state == job_state::running);
}

TEST_CASE("an empty listing counts only if it was begun well after the node was seen") {
  bench cluster{1};
  cluster.up().tell(events::observed{two_gpus.account, {}, cluster.now + 29s});
  CHECK(status_of(cluster.state).state == cluster_state::up);
  cluster.tell(events::observed{{"another"}, {}, cluster.now + 31s});
  CHECK(status_of(cluster.state).state == cluster_state::up);
  cluster.tell(events::observed{two_gpus.account, {}, cluster.now + 31s});
  CHECK(status_of(cluster.state).state == cluster_state::degraded);
}

TEST_CASE("an empty listing just after a create is asked for again") {
  bench cluster{1};
  const auto asks_again = [&] {
    return std::ranges::any_of(cluster.effects, [](const effect& owed) {
      const auto* sent = std::get_if<effects::to_provider>(&owed);
      const auto* refresh = sent != nullptr ? std::get_if<effects::refresh>(&sent->call) : nullptr;
      return refresh != nullptr && refresh->even_if_watched;
    });
  };
  cluster.tell(events::created{{"c1-1"}, {{cluster.seen(0, instance_state::starting)}}});
  cluster.tell(events::observed{two_gpus.account, {}, cluster.now});
  cluster.now += 31s;
  cluster.move_on();
  CHECK(asks_again());
  CHECK(status_of(cluster.state).state == cluster_state::provisioning);
}

TEST_CASE("a create that went unanswered counts as done until the settling time has passed") {
  bench cluster{1};
  const auto node = cluster.state.record.nodes.at(0).name;
  cluster.order(down_command{});
  cluster.tell(events::created{{"c1-1"}, {.error = failure{ec::outcome_unknown}}});
  cluster.tell(events::terminated{node, deletion::complete});
  CHECK(cluster.state.record.phase == cluster_phase::terminating);
  cluster.now += 30s;
  cluster.move_on();
  cluster.tell(events::terminated{node, deletion::complete});
  CHECK(cluster.state.record.phase == cluster_phase::gone);
}

TEST_CASE("a surplus instance is deleted, but not one from an attempt that this state never made") {
  bench cluster{1};
  cluster.up().tell(events::observed{two_gpus.account, {{"surplus", {"c1-1"}}, {"a-twins", {"c1-2"}}}});
  REQUIRE(cluster.state.record.retiring.size() == 1);
  CHECK(cluster.state.record.retiring[0].name == "surplus");
}

TEST_CASE("a task fits a cluster if one of its alternatives does") {
  const auto [wanted, fits] = GENERATE(table<std::vector<resources>, bool>({
      {{{}}, true},
      {{with_gpus(2, "h100")}, true},
      {{with_gpus(3)}, false},
      {{with_gpus(1, "A100")}, false},
      {{with_gpus(1, "A100"), with_gpus(1)}, true},
      {{{.place = {"sim", "east"}}}, true},
      {{{.place = {"sim", "west"}}}, false},
      {{{.cpus = amount{64}}}, true},
      {{{.use_spot = true}}, false},
      {{{.image_ids = {{"", "docker:ubuntu"}}}}, true},
      {{{.image_ids = {{"", "docker:debian"}}}}, false},
  }));
  CHECK(check_fit("a", two_gpus, 1, {.alternatives = wanted}, alice).has_value() == fits);
}

TEST_CASE("a cluster takes 10,000 unfinished jobs, counting its backlog") {
  bench cluster{1};
  auto& state = cluster.up().state;
  cluster.exec(0);
  for (std::int64_t place = 0; state.jobs.size() + state.backlog.size() < 9'999; ++place)
    state.backlog.others.try_emplace({0, place});
  const auto submit = [&](const std::string& id) {
    const exec_command exec{{.alternatives = {{}}, .work = {.run = "x"}}};
    return admit(state, command{{id}, state.record.name, alice, {}, exec}, cluster.now);
  };
  REQUIRE(submit("the-last"));
  const auto refused = submit("one-more");
  REQUIRE(!refused);
  CHECK(refused.error().code == ec::unavailable);
  CHECK_THAT(refused.error().message, Contains("has 10000 unfinished jobs"));
}
