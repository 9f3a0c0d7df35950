#include <catch2/catch.hpp>

#include "core/cluster/callers.hpp"
#include "core/task/load.hpp"
#include "core/volume/holds.hpp"
#include "core/volume/lifecycle.hpp"
#include "core/volume/mounts.hpp"
#include "core/volume/views.hpp"
#include "provision/registered_rules.hpp"

using namespace aloft;
using Catch::Contains;
using enum volume_access;

namespace {

const caller bob{{1001, "bob"}};
const caller admin{{0, "root"}, true};

template <class T>
std::string error_of(const result<T>& outcome) {
  return outcome ? "no error" : outcome.error().message;
}

volume_definition definition(const std::string& name, volume_access access = read_write_once,
                             const std::string& context = "east") {
  return {.name = name,
          .account = {"kubernetes", context, "ml"},
          .region = context,
          .size_gib = 5,
          .access = access};
}

/// Alice's volumes. `alias` imports the claim of `once` through another context.
volume_table some_volumes() {
  volume_table all;
  const auto add = [&](const volume_definition& wanted, const std::string& claim) {
    all[wanted.name].record = {.token = "t" + wanted.name,
                               .wanted = wanted,
                               .owner = alice.who,
                               .phase = volume_phase::created,
                               .backing = volume_backing{claim, "uid-" + claim, 5, *wanted.access}};
  };
  add(definition("once"), "a");
  add(definition("pod", read_write_once_pod), "b");
  add(definition("many", read_write_many), "c");
  add(definition("frozen", read_only_many), "d");
  add(definition("alias", read_write_once, "west"), "a");
  all["alias"].record.wanted.imports = "a";
  return all;
}

result<volume_plan> plan_of(const std::string& text, const caller& by = alice,
                            const volume_table& volumes = some_volumes()) {
  return plan_volumes(load_task(registered_rules(), {.file = {"t.yaml", text}}, purpose::launch).value().task,
                      volumes, by);
}

std::string admission_of(decltype(volume_command::action) action, const caller& by,
                         const std::vector<volume_hold>& holds = {}) {
  auto volumes = some_volumes();
  return error_of(admit(volumes, holds, {by, std::move(action)}, {1, "fresh"}));
}

} // namespace

TEST_CASE("what no cluster could mount is refused before provisioning") {
  const auto [text, expected] = GENERATE(table<std::string, std::string>({
      {"volumes: {/a: once, /b: {name: once, sub_path: x}, /c: {size: 1}}", "no error"},
      {"num_nodes: 2\nvolumes: {/a: many, /b: frozen}", "no error"},
      {"num_nodes: 2\nvolumes: {/a: once}", "is ReadWriteOnce, so only one node"},
      {"num_nodes: 2\nvolumes: {/a: {name: pod, mode: ro}}", "is ReadWriteOncePod, so only one node"},
      {"volumes: {~/a: once}", "cannot mount a volume at \"~/a\""},
      {"volumes: {/a: nothing}", "there is no volume \"nothing\""},
      {"volumes: {/a: once, /b: alias}", "and volume \"alias\" in kubernetes/west"},
      {"volumes: {/a: frozen}\nfile_mounts: {/a/b: c}", "is mounted read-only"},
      {"volumes: {/a: frozen, /a/b: many}\nfile_mounts: {/a/b/c: d, /ab: e}", "no error"},
  }));
  CHECK_THAT(error_of(plan_of(text)), Contains(expected));
}

TEST_CASE("a volume pins its task") {
  const auto plan = plan_of("volumes: {/a: {name: once, sub_path: ./x//y/}}").value();
  CHECK(plan.uses.at(0).sub_path == "x/y");
  CHECK((plan.check({}) && plan.check({"kubernetes"}) && plan.check({"kubernetes", "east"})));
  CHECK_THAT(error_of(plan.check({"kubernetes", "west"})),
             Contains("is on kubernetes/east, but the task asks"));
  CHECK(!plan.check({"local"}));
  CHECK(plan.allows({.account = {"kubernetes", "east", "ml"}, .region = "east"}));
  CHECK(!plan.allows({.account = {"kubernetes", "east", "default"}, .region = "east"}));
}

TEST_CASE("only a volume that many may mount is shared") {
  const auto [wanted, held, expected] = GENERATE(table<std::string, std::string, std::string>({
      {"once", "once", "in use by cluster \"first\""},
      {"pod", "pod", "in use by cluster \"first\""},
      {"alias", "once", "in use by cluster \"first\""},
      {"once", "pod", "no error"},
      {"many", "many", "no error"},
      {"frozen", "frozen", "no error"},
  }));
  const launch_command launch{.volumes = plan_of("volumes: {/a: " + wanted + "}")->uses};
  CHECK_THAT(error_of(check_holds(launch, alice, some_volumes(), {{"first", held}})), Contains(expected));
}

TEST_CASE("a launch is refused if its volume has changed since it was planned") {
  const launch_command launch{.volumes = plan_of("volumes: {/a: alias}")->uses};
  auto volumes = some_volumes();
  volumes["once"].record.phase = volume_phase::deleting;
  CHECK_THAT(error_of(check_holds(launch, alice, volumes, {})), Contains("\"once\", which is being deleted"));
  volumes["alias"].record.backing = volume_backing{"other"};
  CHECK_THAT(error_of(check_holds(launch, alice, volumes, {})), Contains("was replaced"));
}

TEST_CASE("only the owner or an admin touches a volume, and only an admin imports") {
  CHECK_THAT(error_of(plan_of("volumes: {/a: many}", bob)), Contains("another user"));
  CHECK(plan_of("volumes: {/a: many}", admin));
  CHECK_THAT(admission_of(apply_volume_command{definition("once")}, bob), Contains("another user"));
  CHECK_THAT(admission_of(delete_volume_command{"once"}, bob), Contains("another user"));
  CHECK(admission_of(delete_volume_command{"many"}, admin) == "no error");
  auto theft = definition("mine");
  theft.imports = "a";
  CHECK_THAT(admission_of(apply_volume_command{theft}, bob), Contains("only an admin"));
}

TEST_CASE("applying again names what differs") {
  CHECK(admission_of(apply_volume_command{definition("once")}, alice) == "no error");
  auto other = definition("once", read_write_many);
  other.size_gib = 9;
  CHECK(admission_of(apply_volume_command{other}, alice) ==
        "volume \"once\" exists, and its size is 5 GiB, not 9 GiB; its access mode is ReadWriteOnce, not "
        "ReadWriteMany");
}

TEST_CASE("a deletion is refused while the storage is held under any name") {
  const std::vector<volume_hold> by_alias{{"first", "alias"}};
  const std::vector<volume_hold> by_original{{"first", "once"}};
  CHECK_THAT(admission_of(delete_volume_command{"once", {}, true}, alice, by_alias), Contains("\"first\""));
  CHECK_THAT(admission_of(delete_volume_command{"alias"}, alice, by_original), Contains("\"first\""));
  CHECK_THAT(admission_of(delete_volume_command{"alias", {}, true}, alice, by_alias), Contains("\"first\""));
  CHECK(admission_of(delete_volume_command{"alias", {}, true}, alice, by_original) == "no error");
}

TEST_CASE("storage is not deleted while another volume imports it") {
  CHECK_THAT(admission_of(delete_volume_command{"once", {}, GENERATE(false, true)}, alice),
             Contains("volume \"alias\" imports its storage"));
  CHECK(admission_of(delete_volume_command{"alias"}, alice) == "no error");
}

TEST_CASE("a resent deletion spares a later volume of that name") {
  auto volumes = some_volumes();
  REQUIRE(admit(volumes, {}, {alice, delete_volume_command{"once", "earlier"}}, {1}));
  const auto next = advance(volumes["once"], {});
  CHECK(next.owed == volume_agenda::call::none);
  CHECK(!next.answers.at(0).outcome.value().changed);
}

TEST_CASE("a volume's state follows its holds and the provider's word") {
  const volume_census census{some_volumes(), {{"first", "once"}}};
  const auto view = [&](const char* name, const result<volume_sighting>& seen) {
    return view_of(census.volumes.at(name), census, &seen);
  };
  CHECK(view("many", {}).state == volume_state::ready);
  CHECK(view("alias", {}).used_by_clusters == std::vector<std::string>{"first"});
  CHECK(view("many", volume_sighting{.users = {{"pod", "theirs"}}}).state == volume_state::in_use);
  CHECK(view("once", volume_sighting{volume_condition::broken, "gone"}).state == volume_state::not_ready);
  const auto unknown = view("many", fail(ec::unavailable, "no route"));
  CHECK((unknown.state == volume_state::not_ready && !unknown.used_by_pods));
}

TEST_CASE("a volume's type is stored with underscores, and shown with dashes") {
  const volume_record record{.wanted = {.type = volume_type_named("runpod-network-volume")}};
  const auto stored = to_json(record);
  CHECK_THAT(stored, Contains(R"("type":"runpod_network_volume")"));
  CHECK(to_string(from_json<volume_record>(stored).value().wanted.type) == "runpod-network-volume");
}

TEST_CASE("the daemon takes 10,000 volumes") {
  volume_table volumes;
  while (volumes.size() < 9'999)
    volumes.try_emplace(std::to_string(volumes.size()));
  const auto applied = [&](const std::string& name) {
    return error_of(admit(volumes, {}, {alice, apply_volume_command{definition(name)}}, {1, "t" + name}));
  };
  CHECK(applied("the-last") == "no error");
  CHECK(applied("one-more") == "the daemon has 10000 volumes, which is its limit");
  CHECK(applied("the-last") == "no error");
  CHECK(volumes.size() == 10'000);
}
