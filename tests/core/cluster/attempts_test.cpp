#include "core/cluster/attempts.hpp"

#include <catch2/catch.hpp>

#include "core/cluster/admission.hpp"
#include "core/cluster/callers.hpp"
#include "core/cluster/history.hpp"

using namespace aloft;

namespace {

const timestamp dawn{1000h};

offer offer_in(const std::string& cloud, const std::string& region, const std::string& zone,
               const std::string& type, double price = 0) {
  return {.account = {.provider = cloud, .region = region},
          .region = region,
          .zone = zone,
          .instance_type = type,
          .price_usd_per_hour = price,
          .can_stop = cloud == "big"};
}

cluster launched(std::vector<offer> offers, int race = 1) {
  const launch_command launch{.job = {.alternatives = {{}}}, .offers = std::move(offers), .race = race};
  auto state = found_cluster({{"first"}, "run", alice, {}, launch}, {"c1"}, dawn).value();
  advance(state, dawn, {});
  return state;
}

void answer(cluster& state, int attempt, create_outcome outcome, timestamp now = dawn) {
  apply(state, events::created{token_of({"c1"}, attempt), std::move(outcome)}, now);
  advance(state, now, {});
}

create_outcome made(const node_record& node, instance_state as) {
  return {{{.name = node.name, .token = node.token, .state = as}}};
}

} // namespace

TEST_CASE("a refusal rules out what its reach says, for the rest of the round") {
  const auto [extent, next] = GENERATE(
      table<reach, size_t>({{reach::offer, 1}, {reach::zone, 2}, {reach::region, 3}, {reach::account, 4}}));
  auto state = launched({offer_in("big", "east", "a", "p5"), offer_in("big", "east", "a", "p4"),
                         offer_in("big", "east", "b", "p5"), offer_in("big", "west", "a", "p5"),
                         offer_in("small", "east", "a", "p5"), offer_in("big", "east", "a", "p3"),
                         offer_in("small", "west", "a", "p5")});
  answer(state, 1, {.error = failure{ec::no_capacity, "no", "", extent}});
  CHECK(state.record.chosen == next);
  while (state.record.chosen < 5)
    answer(state, state.record.attempt, {.error = failure{ec::no_capacity, "no"}});
  CHECK(state.record.chosen == (extent == reach::offer ? 5 : 6));
}

TEST_CASE("a race's loser costs its own price until it is gone") {
  auto state = launched({offer_in("big", "east", "", "p5", 10), offer_in("big", "west", "", "p5", 12)}, 2);
  const auto loser = state.record.nodes.at(0);
  answer(state, 1, made(loser, instance_state::starting));
  answer(state, 2, made(state.record.rivals.at(0).nodes.at(0), instance_state::running));
  CHECK(state.record.offer.region == "west");
  apply(state, events::terminated{loser.name, deletion::complete}, dawn + 30min);
  advance(state, dawn + 30min, {});
  CHECK(cost_of(state.record, dawn + 2h).cost_usd == Approx(5 + 24));
}

TEST_CASE("autostop is refused while a cluster may yet move to an offer that cannot stop") {
  auto state = launched({offer_in("big", "east", "", "p5"), offer_in("small", "east", "", "p5")});
  if (GENERATE(false, true))
    give_up(state, cluster_phase::failed, {}, dawn);
  CHECK(!admit(state, {{"second"}, "run", alice, {}, autostop_command{}}, dawn));
  CHECK(admit(state, {{"third"}, "run", alice, {}, autostop_command{{.down = true}}}, dawn));
}

TEST_CASE("a rival has the hosts of its own offer, and so have the cluster and its job when it wins") {
  auto slice = offer_in("big", "west", "", "slice");
  slice.hosts_per_node = 4;
  auto state = launched({offer_in("big", "east", "", "p5"), slice}, 2);
  state.jobs[1] = {{.demands = {{}}}, std::make_shared<const job_work>()};
  CHECK(state.record.rivals.at(0).nodes.size() == 4);
  answer(state, 1, {.error = failure{ec::no_capacity, "no"}});
  CHECK(state.record.num_nodes == 4);
  CHECK(state.jobs.at(1).record.num_nodes == 4);
}

TEST_CASE("a node's time to boot begins when it leaves its queue") {
  auto queue = offer_in("big", "east", "", "p5");
  queue.boot_patience = 10min;
  auto state = launched({queue});
  const auto node = state.record.nodes.at(0);
  answer(state, 1, made(node, instance_state::queued));
  auto granted = made(node, instance_state::starting).instances;
  granted.at(0).placing = placing::placed;
  apply(state, events::observed{queue.account, granted}, dawn + 1h);
  advance(state, dawn + 69min, {});
  CHECK(state.record.phase == cluster_phase::provisioning);
  advance(state, dawn + 71min, {});
  CHECK(state.record.error);
}
