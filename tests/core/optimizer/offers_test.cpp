#include <algorithm>
#include <random>
#include <set>

#include <fmt/core.h>

#include "catalogs.hpp"
#include "core/optimizer/pipeline.hpp"

using namespace aloft;
using namespace aloft::testing;

namespace {

outlet outlet_of(const std::string& cloud, size_t alternative = 0) {
  return {cloud, alternative, [cloud](offer machine) {
            machine.account.provider = cloud;
            return machine;
          }};
}

/// As for a launch: a price list serves only its outlets, and the alternatives that name it.
ranking rank_with(const task& work, std::vector<price_list> lists, std::vector<outlet> outlets,
                  std::vector<proposal> proposals = {}, objective goal = objective::cost) {
  for (auto& list : lists)
    list.serves_all = false;
  return optimize({work, goal, std::move(proposals), std::move(lists), markets::all(), std::move(outlets)});
}

std::string offer_line(const offer& one) {
  return fmt::format("{} {}{} {}", to_string(infra{one.account.provider, one.region, one.zone}),
                     one.instance_type, one.spot ? " spot" : "", one.price_usd_per_hour);
}

std::string offer_line(const api::candidate& one) {
  return fmt::format("{} {}{} {}", one.infra, one.instance_type.value_or(""), one.spot ? " spot" : "",
                     one.price_usd_per_hour);
}

template <class T>
strings lines_of(const std::vector<T>& all) {
  strings lines;
  for (const auto& one : all)
    lines.push_back(offer_line(one));
  return lines;
}

const std::vector<price_list>& offer_lists() {
  static const std::vector all{list_of("aws",
                                       "m6i.2xlarge,8,32,,,us-1,az1,0.4,\n"
                                       "m6i.16xlarge,64,256,,,us-1,az1,3.2,\n"
                                       "p5.4xlarge,16,256,H100,1,us-1,az1,6,1\n"
                                       "p5.4xlarge,16,256,H100,1,us-1,az2,6,2\n"
                                       "p5.4xlarge,16,256,H100,1,eu-1,az3,7,\n"
                                       "g6f.large,2,8,L4,0.125,us-1,az1,0.2,\n"),
                               list_of("lambda",
                                       "h100,26,200,H100,1,us,,2.5,\n"
                                       "gh200,64,432,GH200,1,us,,2,\n")};
  return all;
}

proposal context(const std::string& name, bool is_full) {
  return {{.account = {"kubernetes", name}, .region = name}, 0, is_full};
}

ranking rank_anywhere(const task& work, objective goal = objective::cost) {
  std::vector<outlet> outlets;
  for (size_t i = 0; i < work.alternatives.size(); ++i)
    for (const auto* cloud : {"aws", "lambda"})
      if (const auto& named = work.alternatives[i].place.cloud; named.empty() || named == cloud)
        outlets.push_back(outlet_of(cloud, i));
  return rank_with(work, offer_lists(), std::move(outlets), {}, goal);
}

pipeline_placement place_chain(const std::string& first, const std::string& second,
                               objective goal = objective::cost) {
  const auto parent = task_of(first);
  const auto child = task_of(second);
  return place_pipeline({{{parent, rank_anywhere(parent, goal)}, {child, rank_anywhere(child, goal), {0}}},
                         goal,
                         markets::all()})
      .value();
}

strings lines_of(const pipeline_placement& placed) {
  strings lines;
  for (const auto& one : placed.chosen)
    lines.push_back(offer_line(one.node.value()));
  return lines;
}

} // namespace

TEST_CASE("an outlet's machines are offers, in one order with the proposals") {
  const auto ranked =
      rank_with(task_of("resources: {gpus: H100}"), offer_lists(), {outlet_of("aws"), outlet_of("lambda")},
                {context("full", true), context("free", false)});
  CHECK(lines_of(ranked.offers) == strings{"kubernetes/free  0", "lambda/us h100 2.5",
                                           "aws/us-1 p5.4xlarge 6", "aws/eu-1 p5.4xlarge 7",
                                           "kubernetes/full  0"});
  CHECK(lines_of(ranked.plan.candidates) == lines_of(ranked.offers));
}

TEST_CASE("an offer describes one node as the catalog does") {
  const auto first = [](const std::string& text) { return rank_anywhere(task_of(text)).offers.at(0); };
  CHECK(first("num_nodes: 4\nresources: {gpus: h100, use_spot: yes}") == offer{.account = {"aws"},
                                                                               .region = "us-1",
                                                                               .zone = "az1",
                                                                               .instance_type = "p5.4xlarge",
                                                                               .cpus = 16,
                                                                               .memory_gib = 256,
                                                                               .accelerator = "H100",
                                                                               .accelerator_count = 1,
                                                                               .spot = true,
                                                                               .price_usd_per_hour = 1});
  CHECK(first("resources: {gpus: GH200}").is_arm64);
  CHECK(first("resources: {gpus: 'L4:0.125'}").accelerator_count == 1);
}

TEST_CASE("a cloud with no outlet is priced, but not offered") {
  const auto work = task_of("resources: {gpus: H100}");
  const auto ranked = optimize({.work = work, .price_lists = offer_lists(), .outlets = {outlet_of("aws")}});
  CHECK(offer_line(ranked.plan.candidates.at(0)) == "lambda/us h100 2.5");
  CHECK(lines_of(ranked.offers) == strings{"aws/us-1 p5.4xlarge 6", "aws/eu-1 p5.4xlarge 7"});

  CHECK(offer_line(place_pipeline({{{work, ranked}}})->chosen.at(0).view) == "aws/us-1 p5.4xlarge 6");
  const auto priced = place_pipeline({.stages = {{work, ranked}}, .needs_offers = false})->chosen.at(0);
  CHECK(offer_line(priced.view) == "lambda/us h100 2.5");
  CHECK(!priced.node);
}

TEST_CASE("a machine is offered although a better alternative that cannot be launched fits it too") {
  const auto work =
      task_of("resources: {infra: lambda, gpus: H100, ordered: [{disk_tier: ultra}, {cpus: 4+}]}");
  CHECK(lines_of(rank_with(work, offer_lists(), {outlet_of("lambda", 1)}).offers) ==
        strings{"lambda/us h100 2.5"});
}

TEST_CASE("machines that an outlet makes the same are one offer") {
  auto by_name = outlet_of("aws");
  by_name.complete = [](offer machine) {
    machine.account.provider = "aws";
    machine.zone = "us-1b";
    return machine;
  };
  const auto ranked =
      rank_with(task_of("resources: {gpus: H100, infra: aws/us-1/us-1b}"), offer_lists(), {by_name});
  CHECK(lines_of(ranked.offers) == strings{"aws/us-1/us-1b p5.4xlarge 6"});
}

TEST_CASE("an outlet narrows the places to those of its account") {
  const auto rank = [](const std::string& resources, const std::string& zone) {
    auto only = outlet_of("aws");
    only.serves = [zone](const std::string& /*region*/, const std::string& id) { return id == zone; };
    return rank_with(task_of("resources: {" + resources + "}"), offer_lists(), {only});
  };
  CHECK(lines_of(rank("gpus: H100", "az3").offers) == strings{"aws/eu-1 p5.4xlarge 7"});
  CHECK(lines_of(rank("gpus: H100", "az2").offers) == strings{"aws/us-1 p5.4xlarge 6"});
  const auto by_name = rank("gpus: H100, use_spot: yes, infra: aws/us-1/us-1b", "az2");
  CHECK(lines_of(by_name.offers) == strings{"aws/us-1/az2 p5.4xlarge spot 2"});
  CHECK(by_name.plan.notices.empty());
  CHECK(rank("infra: aws/us-1", "az3").refusals.at(0).message == "aws: the account cannot use aws/us-1");
  CHECK(rank("", "none").refusals.at(0).message == "aws: the account can use none of its regions");
}

TEST_CASE("a reserved machine ranks as free on demand, and keeps its price") {
  auto reserving = outlet_of("aws");
  reserving.reserved = {{"eu-1", "p5.4xlarge"}, {"us-1", "m6i.2xlarge"}};
  const auto ranked =
      rank_with(task_of("resources: {gpus: H100}"), offer_lists(), {reserving, outlet_of("lambda")});
  CHECK(lines_of(ranked.offers) ==
        strings{"aws/eu-1 p5.4xlarge 7", "lambda/us h100 2.5", "aws/us-1 p5.4xlarge 6"});
  CHECK(ranked.plan.candidates.at(0).estimated_cost_usd == 0);
  CHECK(ranked.plan.notices == strings{"p5.4xlarge in aws/eu-1 is reserved, so it counts as free"});

  reserving.reserved = {{"us-1", "p5.4xlarge"}};
  const auto spot = rank_with(task_of("resources: {gpus: H100, use_spot: yes}"), offer_lists(), {reserving});
  CHECK(spot.plan.candidates.at(0).estimated_cost_usd == 1);
}

TEST_CASE("offers are capped, but each region and each row keeps its best") {
  std::string rows;
  for (int i = 1; i <= 100; ++i)
    rows += fmt::format("type-{0},8,32,H100,1,near,,{0},\ntype-{0},8,32,H100,1,far,,{1},\n", i, 1000 + i);
  rows += "other,8,32,H200,1,near,,500,\nother-2,8,32,H200,1,near,,501,\n";
  const auto offers = lines_of(
      rank_with(task_of("resources: {gpus: 80GB+}"), {list_of("nebius", rows)}, {outlet_of("nebius")})
          .offers);
  REQUIRE(offers.size() == ranking::most_catalog_offers + 2);
  CHECK(strings{offers.end() - 3, offers.end()} ==
        strings{"nebius/near type-48 48", "nebius/near other 500", "nebius/far type-1 1001"});
}

TEST_CASE("offers are the plan's candidates that can be launched, in its order") {
  const auto seed = GENERATE(range(0U, 100U));
  CAPTURE(seed);
  std::mt19937 random{seed};
  const strings clouds{"aws", "nebius", "runpod"};
  std::vector<price_list> price_lists;
  for (const auto& cloud : clouds) {
    std::string rows;
    for (auto type = 1 + random() % 12; type > 0; --type)
      for (auto zone = random() % 8; zone < 8; ++zone)
        rows += fmt::format("x{},{},64,L4,1,r{},z{},{},{}\n", type, 4 << type % 3, zone / 2, zone,
                            5 + random() % 4, 1 + random() % 6);
    price_lists.push_back(list_of(cloud, rows));
  }
  task work{.ordered = random() % 2 == 0};
  std::vector<outlet> outlets;
  for (size_t i = 0, count = 1 + random() % 3; i < count; ++i) {
    work.alternatives.push_back({.accelerators = accelerator_request{"L4"},
                                 .cpus = amount{4.0 * static_cast<double>(1 + random() % 2), bound::at_least},
                                 .use_spot = random() % 2 == 0,
                                 .estimated_runtime = std::chrono::hours{1 + random() % 3}});
    outlets.insert(outlets.end(), {outlet_of("aws", i), outlet_of("nebius", i)});
  }
  const auto goal = random() % 2 == 0 ? objective::cost : objective::time;
  const auto ranked = optimize({work, goal, {}, price_lists, markets::all(), outlets});
  REQUIRE(ranked.plan.candidates.size() == ranked.plan.fitting);

  const auto offers = lines_of(ranked.offers);
  strings in_order;
  std::set<std::string> groups;
  size_t position = 0;
  for (const auto& one : ranked.plan.candidates) {
    const auto place = one.infra.substr(0, one.infra.find("/z"));
    const auto cloud = place.substr(0, place.find('/'));
    if (cloud == "runpod")
      continue;
    const bool is_offered = std::ranges::count(offers, offer_line(one)) > 0;
    const bool leads_region = groups.insert(fmt::format("{} {}", place, one.spot)).second;
    if (position++ < ranking::most_catalog_offers || leads_region)
      REQUIRE(is_offered);
    if (is_offered)
      in_order.push_back(offer_line(one));
  }
  CHECK(offers == in_order);
  CHECK(offers.size() <= ranking::most_catalog_offers + 8 * work.alternatives.size());

  if (!offers.empty()) {
    for (const auto& one : ranked.finalists)
      CHECK((one.node ? std::ranges::count(ranked.offers, *one.node) == 1 : one.cloud == "runpod"));
    CHECK(place_pipeline({{{work, ranked}}, goal})->chosen.at(0).node == ranked.offers.front());
  }
}

TEST_CASE("a pipeline's stages are placed together") {
  const auto prepare = [](int size_gib) {
    return fmt::format("outputs: {{'s3://out': {}}}\nresources: {{infra: aws}}", size_gib);
  };
  const std::string train = "num_nodes: 2\nresources: {gpus: H100, estimated_runtime: 2h}";
  const auto apart = place_chain(prepare(101), train);
  CHECK(lines_of(apart) == strings{"aws/us-1 m6i.2xlarge 0.4", "lambda/us h100 2.5"});
  CHECK(apart.cost_usd == Approx(0.4 + 9 + 10));
  CHECK(lines_of(place_chain(prepare(201), train)).at(1) == "aws/us-1 p5.4xlarge 6");
  CHECK(lines_of(place_chain(prepare(1), train, objective::time)).at(1) == "aws/us-1 p5.4xlarge 6");

  SECTION("inputs count once if they are a parent's outputs, and else apart") {
    const auto same = place_chain(prepare(101), "inputs: {'s3://out': 101}\n" + train);
    CHECK(same.cost_usd == apart.cost_usd);
    CHECK(same.hours == apart.hours);
    CHECK(place_chain(prepare(101), "inputs: {'s3://more': 11}\n" + train).cost_usd ==
          Approx(apart.cost_usd + 0.9));
  }
  SECTION("an ordered stage keeps to its first alternative that fits") {
    const auto ordered = "resources: {ordered: [{gpus: B200}, {gpus: GH200}, {gpus: H100}]}";
    CHECK(lines_of(place_chain(prepare(5000), ordered)).at(1) == "lambda/us gh200 2");
  }
}

TEST_CASE("a stage off the longest path takes a cheaper machine of the same row") {
  const auto slow = task_of("resources: {gpus: GH200, estimated_runtime: 5h}");
  const auto other = task_of(
      "resources: {infra: aws, any_of: [{cpus: 8, estimated_runtime: 4h}, {cpus: 64, estimated_runtime: "
      "1h}]}");
  const auto alone = rank_anywhere(other, objective::time);
  CHECK(alone.offers.at(0).instance_type == "m6i.16xlarge");
  const auto placed =
      place_pipeline({{{slow, rank_anywhere(slow)}, {other, alone}}, objective::time}).value();
  CHECK(lines_of(placed) == strings{"lambda/us gh200 2", "aws/us-1 m6i.2xlarge 0.4"});
  CHECK(placed.hours == 5);
}

TEST_CASE("a stage takes a full context only if nothing else is left") {
  const auto work = task_of("resources: {gpus: H100}");
  const auto cloud_of = [&](std::vector<outlet> outlets) {
    return place_pipeline(
               {{{work, rank_with(work, offer_lists(), std::move(outlets), {context("c", true)})}}})
        ->chosen.at(0)
        .cloud;
  };
  CHECK(cloud_of({outlet_of("aws")}) == "aws");
  CHECK(cloud_of({}) == "kubernetes");
}

TEST_CASE("a stage with no name is named by its position") {
  const auto work = task_of("resources: {gpus: B200}");
  CHECK(place_pipeline({{{work, rank_anywhere(work)}}}).error().message == "nowhere to run the task \"#1\"");
}
