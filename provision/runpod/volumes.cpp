#include "provision/runpod/volumes.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/volume/holds.hpp"
#include "os/system.hpp"
#include "provision/cloud/node_labels.hpp"
#include "provision/runpod/names.hpp"
#include "provision/runpod/pod_json.hpp"

namespace aloft::runpod {
namespace {

using listed = network_volumes::listed;

constexpr int most_size_gb = 4096;
/// Of a volume's own name, in RunPod's name for it.
constexpr size_t name_part_length = 15;
constexpr duration pause_between_looks = 2s;

listed read_volume(const json_value& item) {
  return {item["id"].text(), item["name"].text(), item["dataCenter"].text(),
          item["size"].number().value_or(0), item["type"].text()};
}

bool is_plain(std::string_view name) {
  return !name.empty() && is_letter_or_digit(name.front()) && std::ranges::all_of(name, [](char c) {
    return is_letter_or_digit(c) || c == '.' || c == '-' || c == '_';
  });
}

/// Somebody may have renamed it since it was made.
bool belongs_to(const listed& volume, const volume_record& subject) {
  return volume.name.ends_with('-' + subject.token) || (subject.backing && subject.backing->id == volume.id);
}

json_driver::order add_volume(const volume_record& subject) {
  const auto& wanted = subject.wanted;
  return {"POST", "/network-volumes",
          json_value::object(
              {{"name", fmt::format("{}-{}", wanted.name.substr(0, name_part_length), subject.token)},
               {"size", wanted.size_gib.value_or(0)},
               {"dataCenter", wanted.zone},
               {"type", json_value::unless_empty(wanted.storage_class.value_or(""))}})};
}

} // namespace

network_volumes::network_volumes(json_driver::client& account, marker ensure_mark, std::string owner)
    : account_{account}, ensure_mark_{std::move(ensure_mark)}, owner_{std::move(owner)} {}

result<void> network_volumes::validate(const volume_definition& wanted) const {
  if (!is_plain(wanted.name))
    return fail(ec::invalid, quote(wanted.name) + " cannot name a volume",
                "use letters, digits, dots, dashes and underscores, and begin with a letter or digit");
  // Offers are matched to the volume by these two, as they are spelt.
  if (const auto zone = to_upper(wanted.zone); wanted.zone != zone || wanted.region != country_of(zone))
    return fail(ec::invalid,
                "a RunPod volume's infra names a country and one of its data centres, in capitals",
                fmt::format("write infra: runpod/{}/{}", printable(country_of(zone)), printable(zone)));
  const auto tier = wanted.storage_class.value_or("STANDARD");
  for (const auto& [is_asked, what, remedy] :
       {std::tuple{wanted.size_gib > most_size_gb, "have more than 4096 GB", "lower its size"},
        {!wanted.account.scope.empty(), "have a namespace", "remove config.namespace"},
        {wanted.access == volume_access::read_only_many, "be read-only", "remove config.access_mode"},
        {tier != "STANDARD" && tier != "HIGH_PERFORMANCE", "have that storage class",
         "set config.storage_class_name to STANDARD or HIGH_PERFORMANCE, or remove it"}})
    if (is_asked)
      return fail(ec::invalid, fmt::format("a RunPod volume cannot {}", what), remedy);
  return {};
}

/// RunPod does not say how far its listings lag.
std::chrono::seconds network_volumes::settling_time() const {
  return 30s;
}

awaitable<result<volume_creation>> network_volumes::create(volume_record subject) {
  const auto& wanted = subject.wanted;
  ALOFT_CO_TRY(co_await ensure_mark_());
  ALOFT_CO_LET(volume, co_await (wanted.imports ? find_imported(wanted) : find_or_make(subject)));
  volume_creation made{{.id = volume.id,
                        .uid = volume.id,
                        .size_gib = volume.size_gb,
                        .access = wanted.access.value_or(volume_access::read_write_many),
                        .storage_class = unless_empty(volume.tier)}};
  if (!wanted.labels.empty())
    made.notices.emplace_back("a volume's labels are ignored on RunPod");
  co_return made;
}

awaitable<result<listed>> network_volumes::find_imported(volume_definition wanted) {
  const auto name = wanted.imports.value_or("");
  ALOFT_CO_LET(found, co_await list());
  std::erase_if(found, [&](const listed& one) {
    return one.data_center != wanted.zone || (one.name != name && one.id != name);
  });
  if (found.size() == 1)
    co_return found.front();
  co_return fail(found.empty() ? ec::not_found : ec::invalid,
                 fmt::format("{} has {} named {}", printable(wanted.zone),
                             counted(found.size(), "network volume"), quote(name)),
                 "check the data centre, or give the volume's id as resource_name");
}

awaitable<result<listed>> network_volumes::find_or_make(volume_record subject) {
  // Names need not be unique, so an earlier create that may still show up must be waited for.
  for (;;) {
    const bool is_settled = os::now() >= subject.doubt_until;
    ALOFT_CO_LET(known, co_await list());
    for (const auto& one : known)
      if (belongs_to(one, subject))
        co_return one;
    if (is_settled)
      break;
    co_await io::sleep_for(pause_between_looks);
  }
  ALOFT_CO_LET(reply, co_await account_.send_once("make a network volume", add_volume(subject)));
  if (reply["id"].text().empty())
    co_return fail(ec::outcome_unknown, "the new network volume has no id");
  co_return read_volume(reply);
}

awaitable<result<deletion>> network_volumes::remove(volume_record subject) {
  if (subject.wanted.imports)
    co_return deletion::complete;
  const bool may_lag = os::now() < subject.doubt_until.value_or(subject.created_at) + settling_time();
  ALOFT_CO_LET(known, co_await list());
  // A listing may lack one that was made a moment ago.
  std::set<std::string> ids;
  if (subject.backing)
    ids.insert(subject.backing->id);
  for (const auto& one : known)
    if (belongs_to(one, subject))
      ids.insert(one.id);
  // RunPod does not promise to refuse the deletion of a volume that is mounted.
  ALOFT_CO_LET(users, co_await list_users());
  for (const auto& id : ids)
    if (users.contains(id))
      co_return fail(volume_in_use(subject.wanted.name, users.at(id)));
  auto outcome = deletion::complete;
  const json_driver::order remove{"DELETE", "/network-volumes/{id}"};
  for (const auto& id : ids) {
    const auto sent = co_await account_.send("delete a network volume", remove, id);
    const bool is_listed = std::ranges::count(known, id, &listed::id) > 0;
    // A vendor may answer with a server error for an id that it no longer knows.
    if (!sent && sent.error().code != ec::not_found &&
        (is_listed || may_lag || !may_work_again(sent.error())))
      co_return fail(sent.error());
    if (is_listed)
      outcome = deletion::under_way;
  }
  co_return outcome;
}

awaitable<result<std::vector<volume_sighting>>> network_volumes::survey(std::vector<std::string> ids,
                                                                        bool with_users) {
  ALOFT_CO_LET(known, co_await list());
  std::map<std::string, std::vector<volume_user>> users;
  if (with_users) {
    ALOFT_CO_LET(found, co_await list_users());
    users = std::move(found);
  }
  std::vector<volume_sighting> sightings;
  for (const auto& id : ids) {
    if (const auto found = std::ranges::find(known, id, &listed::id); found != known.end())
      sightings.push_back({.size_gib = found->size_gb, .users = users[id]});
    else
      sightings.push_back({volume_condition::broken, "RunPod has no network volume " + quote(id)});
  }
  co_return sightings;
}

awaitable<result<std::string>> network_volumes::data_center_of(volume_use use) {
  ALOFT_CO_LET(known, co_await list());
  if (const auto found = std::ranges::find(known, use.id, &listed::id); found != known.end())
    co_return found->data_center;
  co_return fail({ec::invalid, fmt::format("RunPod no longer has the storage of volume {}", quote(use.name)),
                  "delete the volume, and make it again", reach::account});
}

awaitable<result<std::vector<listed>>> network_volumes::list() {
  const auto all = paged("/network-volumes", "networkVolumes");
  ALOFT_CO_LET(found, co_await account_.list("list the network volumes", all));
  std::vector<listed> volumes;
  std::ranges::transform(found.all, std::back_inserter(volumes), read_volume);
  if (std::ranges::any_of(volumes, [](const listed& one) { return one.id.empty(); }))
    co_return fail(ec::unavailable, "RunPod lists a network volume with no id");
  co_return volumes;
}

awaitable<result<std::map<std::string, std::vector<volume_user>>>> network_volumes::list_users() {
  const auto all = paged("/pods?includeClusterPods=true", "pods");
  ALOFT_CO_LET(found, co_await account_.list("list the pods", all));
  std::map<std::string, std::vector<volume_user>> users;
  for (const auto& pod : found.all) {
    // One that is stopped still counts, since it could not start without its volume.
    if (pod["status"].text() == "TERMINATED")
      continue;
    const auto& name = pod["name"].text();
    const auto cluster = cloud::node_in(name, owner_) ? pod["env"][cluster_variable].text() : "";
    for (const auto& mount : pod.at("mounts.network").items())
      users[mount["volumeId"].text()].push_back({"pod", name, cluster});
  }
  co_return users;
}

} // namespace aloft::runpod
