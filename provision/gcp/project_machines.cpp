#include "provision/gcp/project_machines.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "io/gather.hpp"
#include "provision/cloud/node_labels.hpp"
#include "provision/cloud/node_ranks.hpp"
#include "provision/cloud/signing.hpp"
#include "provision/gcp/errors.hpp"
#include "provision/gcp/names.hpp"
#include "provision/gcp/networks.hpp"
#include "provision/gcp/queues.hpp"
#include "provision/ssh/access.hpp"

namespace aloft::gcp {
namespace {

/// Each may refer to those after it.
constexpr object_kind kinds_in_order_of_deletion[] = {instance_groups, instance_templates, placement_policies,
                                                      subnets,         firewall_rules,     networks};

/// Keeps names in `project::launching` for as long as it lives.
class launch_mark {
public:
  launch_mark(project& api, std::vector<std::string> names) : api_{api}, names_{std::move(names)} {
    api_.launching.insert(names_.begin(), names_.end());
  }
  launch_mark(const launch_mark&) = delete;
  launch_mark& operator=(const launch_mark&) = delete;
  ~launch_mark() {
    for (const auto& name : names_)
      api_.launching.erase(api_.launching.find(name));
  }

private:
  project& api_;
  std::vector<std::string> names_;
};

awaitable<result<void>> dispose_of(project& api, side_object doomed) {
  if (doomed.kind.noun == instance_groups.noun)
    ALOFT_CO_TRY(co_await cancel_requests_of(api, doomed.path));
  co_return co_await delete_object(api, std::move(doomed));
}

} // namespace

project_machines::project_machines(std::shared_ptr<project> api, account which)
    : rented_machines{api->vendor()},
      api_{std::move(api)},
      where_{std::move(which)},
      arrivals_{
          vendor().context().loop,
          fmt::format(
              "{}/clusters-{}-{}{}{}", vendor().directory(), where_.name, where_.region, where_.scope,
              where_.key_file.empty() ? "" : '-' + to_hex(cloud::sha256(where_.key_file).substr(0, 8)))} {}

awaitable<result<std::string>> project_machines::check() {
  ALOFT_CO_LET(keys, co_await api_->current_credentials());
  ALOFT_CO_TRY(co_await fetch_nodes(where_.region));
  co_return fmt::format("project {} as {}, with {}", api_->id(), keys.holder(), printable(keys.path));
}

/// One listing covers every region, so only TPUs need an account of their own.
awaitable<result<std::vector<account>>> project_machines::regional_accounts() {
  if (!where_.region.empty() || !where_.scope.empty())
    co_return std::vector<account>{};
  std::vector all{where_};
  // Most projects have never enabled that API.
  if (const auto tpus = co_await api_->list_tpus(""); tpus || tpus.error().code != ec::forbidden)
    all.emplace_back(where_).scope = tpu_scope;
  co_return all;
}

bool project_machines::fits_an_arrival(const std::string& name) const {
  const auto stem = cloud::stem_of(name);
  const auto noted = arrivals_.machine_of(cloud::cluster_of_node(name).text);
  return stem && noted && (noted->empty() || noted == stem);
}

bool project_machines::is_here(const instance& node) const {
  return where_.region.empty() || region_in("zones/" + node.id) == where_.region;
}

bool project_machines::is_here(const side_object& object) const {
  return where_.region.empty() || object.kind.is_global || region_in(object.path) == where_.region;
}

awaitable<result<std::vector<instance>>> project_machines::fetch_instances() {
  ALOFT_CO_LET(nodes, co_await fetch_nodes(where_.region));
  // A create that finds no capacity shows its nodes for a while, and they must not pass for made.
  std::erase_if(nodes,
                [&](const instance& node) { return !is_here(node) || api_->launching.contains(node.name); });
  std::erase_if(orders_,
                [&](const auto& one) { return std::ranges::count(nodes, one.first, &instance::id) == 0; });
  co_return nodes;
}

awaitable<result<std::vector<json_value>>> project_machines::keep_ours(std::vector<json_value> items,
                                                                       std::string_view machine_path) {
  ALOFT_CO_TRY(co_await arrivals_.load());
  const auto is_ours = [&](const json_value& item) {
    if (const auto& owner = item.at(machine_path)["labels"][owner_label].text(); !owner.empty())
      return owner == api_->owner();
    return fits_an_arrival(last_part(item["name"].text()));
  };
  std::erase_if(items, [&](const json_value& item) { return !is_ours(item); });
  co_return items;
}

awaitable<result<void>> project_machines::order(std::string id, cloud::call change) {
  if (auto earlier = orders_.extract(id); earlier && earlier.mapped().purpose == change.purpose) {
    const auto latest = co_await api_->refresh(std::move(earlier.mapped()));
    if (latest && !latest->outcome) {
      orders_[id] = *latest;
      co_return result<void>{};
    }
    if (latest)
      ALOFT_CO_TRY(*latest->outcome);
  }
  ALOFT_CO_LET(begun, co_await api_->begin(std::move(change)));
  if (begun.outcome)
    co_return *begun.outcome;
  orders_[id] = std::move(begun);
  co_return result<void>{};
}

/// A release needs the listing of nodes, so nothing is made before that has been seen to work.
awaitable<result<void>> project_machines::note_arrival(cluster_id cluster, std::string head_name) {
  ALOFT_CO_TRY(co_await arrivals_.load());
  if (arrivals_.machine_of(cluster.text))
    co_return result<void>{};
  ALOFT_CO_TRY(co_await instances_named("", cloud::now() - 2s));
  co_return co_await arrivals_.write(cluster.text, cloud::stem_of(head_name).value_or(""));
}

/// Only a node is ever deleted, and never a copy, so its name supplies a stem that was not noted.
awaitable<void> project_machines::forget(std::string name) {
  const auto cluster = cloud::cluster_of_node(name).text;
  if (const auto stem = cloud::stem_of(name); stem && arrivals_.machine_of(cluster) == "")
    co_await arrivals_.write(cluster, *stem);
  co_await rented_machines::forget(std::move(name));
}

awaitable<result<blueprint>> project_machines::prepare_shared(create_request request) {
  ALOFT_CO_TRY(co_await note_arrival(request.cluster_id, request.head_name));
  ALOFT_CO_LET(details, details_of(request.offer));
  ALOFT_CO_LET(login, ssh::access_from(request.offer.access));
  const auto turn = co_await api_->take_turn(request.cluster_id);
  ALOFT_CO_LET(interfaces, co_await prepare_networks(*api_, request, details));
  const auto& id = request.cluster_id.text;
  co_return blueprint{.machine = request.offer,
                      .details = std::move(details),
                      .owner = api_->owner(),
                      .tag = cluster_tag(api_->owner(), request.cluster_id),
                      .name_start = request.head_name.substr(0, request.head_name.rfind(id)) + id,
                      .public_key = machines().public_key(),
                      .interfaces = std::move(interfaces),
                      .boot_commands = std::move(login.boot_commands)};
}

awaitable<create_outcome> project_machines::launch(create_request request) {
  const launch_mark mark{*api_, request.node_names};
  auto plan = co_await prepare_shared(request);
  if (!plan)
    co_return create_outcome{.error = plan.error()};
  if (request.node_names.empty())
    co_return create_outcome{};
  co_return co_await make_nodes(std::move(request), std::move(*plan));
}

awaitable<result<std::vector<std::vector<side_object>>>> project_machines::survey_objects(
    cluster_id cluster) {
  const bool is_for_tpus = where_.scope == tpu_scope;
  std::vector<awaitable<result<std::vector<side_object>>>> questions;
  for (const auto& kind : kinds_in_order_of_deletion)
    if (!is_for_tpus || kind.noun == firewall_rules.noun)
      questions.push_back(find_objects(*api_, kind, cluster));
  auto answers = co_await io::gather(vendor().context().loop, std::move(questions));
  std::vector<std::vector<side_object>> all;
  for (auto& answer : answers) {
    // None of a kind is made without that right, which a narrow role need not have.
    if (!answer && lacks_right_to_list(answer.error()))
      continue;
    ALOFT_CO_TRY(answer);
    std::erase_if(*answer, [&](const side_object& one) { return is_rule_for_tpus(one.name) != is_for_tpus; });
    all.push_back(std::move(*answer));
  }
  co_return all;
}

awaitable<result<std::vector<shared_object>>> project_machines::list_shared() {
  ALOFT_CO_LET(kinds, co_await survey_objects({}));
  std::vector<shared_object> all;
  for (const auto& objects : kinds)
    for (const auto& one : objects)
      if (is_here(one))
        all.push_back({std::string{one.kind.noun}, one.path, one.name, one.cluster});
  co_return all;
}

awaitable<result<deletion>> project_machines::release(release_request request) {
  const auto& cluster = request.cluster_id;
  ALOFT_CO_TRY(co_await arrivals_.load());
  std::string awaited;
  const auto progress = co_await delete_shared(cluster, awaited);
  // Without the stem, a copy cannot be told from a node.
  if (!awaited.empty() && arrivals_.machine_of(cluster.text).value_or("").empty())
    co_return fail(ec::unavailable,
                   fmt::format("GCP still has {}, which bears the cluster's id; if it is a copy, "
                               "rename or delete it",
                               printable(awaited)));
  // Credentials that have never worked here must not hold up a `down`.
  if (!progress && !where_.region.empty() && !arrivals_.machine_of(cluster.text) && !request.opened_ports_on)
    co_return deletion::complete;
  if (progress == deletion::complete)
    co_await arrivals_.erase(cluster.text);
  co_return progress;
}

awaitable<result<deletion>> project_machines::delete_shared(cluster_id cluster, std::string& awaited) {
  const auto turn = co_await api_->take_turn(cluster);
  // This also proves that the credentials are the project's, before any lack of a right is excused.
  ALOFT_CO_LET(nodes, co_await fetch_nodes(""));
  ALOFT_CO_LET(kinds, co_await survey_objects(cluster));
  const auto stem = arrivals_.machine_of(cluster.text).value_or("");
  // Nobody deletes a user's copy, so it is not waited for.
  std::erase_if(nodes, [&](const instance& node) {
    const auto its_stem = cloud::stem_of(node.name);
    return cloud::cluster_of_node(node.name) != cluster || !its_stem || (!stem.empty() && its_stem != stem);
  });
  if (const auto user = std::ranges::find_if(nodes, [&](const instance& node) { return is_here(node); });
      user != nodes.end()) {
    awaited = user->id;
    co_return deletion::under_way;
  }
  bool lives_elsewhere = !nodes.empty() || std::ranges::any_of(api_->launching, [&](const std::string& name) {
    return cloud::cluster_of_node(name) == cluster;
  });
  auto progress = deletion::complete;
  for (const auto& objects : kinds) {
    std::vector<awaitable<result<void>>> deletions;
    for (const auto& one : objects) {
      lives_elsewhere |= !is_here(one);
      if (one.kind.is_global ? !lives_elsewhere : is_here(one))
        deletions.push_back(dispose_of(*api_, one));
    }
    if (!deletions.empty())
      progress = deletion::under_way;
    ALOFT_CO_TRY(co_await api_->all_of(std::move(deletions)));
  }
  co_return progress;
}

} // namespace aloft::gcp
