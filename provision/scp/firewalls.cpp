#include "provision/scp/firewalls.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/base/encoding.hpp"
#include "provision/scp/server_list.hpp"

namespace aloft::scp {
namespace {

collection groups() {
  return {"security group", "securityGroup", "/security-group/v2/security-groups",
          "/security-group/v3/security-groups"};
}

collection rules_of_group(const std::string& id) {
  const auto path = groups().path_of(id) + "/rules";
  return {"security group rule", "rule", path, path};
}

collection rules_of_firewall(const std::string& id) {
  const auto path = fmt::format("/firewall/v2/firewalls/{}/rules", percent_encode(id));
  return {"firewall rule", "rule", path, path};
}

bool is_going(const collection& kind, const json_value& item) {
  return kind.state_of(item) == "TERMINATING";
}

/// An object that is busy or missing is left to the next listing.
result<void> as_deletion(const result<json_value>& reply) {
  if (!reply && reply.error().code != ec::conflict && reply.error().code != ec::not_found)
    return fail(reply.error());
  return {};
}

} // namespace

firewalls::firewalls(client& project, groundwork& ground, std::string owner)
    : project_{project},
      ground_{ground},
      owner_{std::move(owner)},
      gateway_rules_{[this] { return fetch_gateway_rules(); }, 500ms} {}

awaitable<firewalls::permit> firewalls::take_turn(cluster_id cluster) {
  while (!busy_.insert(cluster).second)
    co_await turn_ended_.wait();
  co_return permit{nullptr, [this, cluster](void*) {
                     busy_.erase(cluster);
                     turn_ended_.notify_all();
                   }};
}

/// A cluster stays in the VPC that has its group.
awaitable<result<network>> firewalls::network_for(const create_request& request) {
  ALOFT_CO_LET(candidates, co_await ground_.networks_in(request.offer.region));
  for (const auto& one : candidates) {
    const filters its_own{{"vpcId", one.vpc_id},
                          {"securityGroupName", group_name(owner_, request.cluster_id)}};
    ALOFT_CO_LET(found, co_await project_.list(groups(), its_own));
    if (!found.empty())
      co_return one;
  }
  // Without the right to see the firewall, a server would be paid for and never reached.
  ALOFT_CO_TRY(co_await ground_.firewall_of(candidates.front().vpc_id));
  co_return candidates.front();
}

awaitable<result<placement>> firewalls::open_group(create_request request) {
  const auto turn = co_await take_turn(request.cluster_id);
  ALOFT_CO_LET(where, co_await network_for(request));
  const auto name = group_name(owner_, request.cluster_id);
  const filters its_own{{"vpcId", where.vpc_id}, {"securityGroupName", name}};
  const auto body = json_value::object(
      {{"securityGroupName", name},
       {"securityGroupDescription", fmt::format("aloft {} {}", owner_, request.cluster_id.text)},
       {"serviceZoneId", where.zone_id},
       {"vpcId", where.vpc_id},
       {"loggable", false}});
  present_.insert(request.cluster_id);
  ALOFT_CO_LET(id, co_await project_.obtain(groups(), its_own, body));
  const auto peer_range = request.num_nodes > 1 ? where.subnet_range : "";
  ALOFT_CO_TRY(co_await add_missing(rules_of_group(id), group_rules(request.ports, peer_range)));
  co_return placement{std::move(where), std::move(id)};
}

awaitable<result<void>> firewalls::open_gateway(rule_mark server) {
  const auto turn = co_await take_turn(server.cluster);
  ALOFT_CO_LET(details, co_await details_of(project_, server.server_id));
  const auto& address = details["ip"].text();
  const auto& vpc_id = details["vpcId"].text();
  if (address.empty() || vpc_id.empty())
    co_return fail(ec::unavailable, "SCP does not yet say which address and VPC the server has");
  ALOFT_CO_LET(firewall_id, co_await ground_.firewall_of(vpc_id));
  if (firewall_id.empty())
    co_return result<void>{};
  const filters its_own{{"vpcId", vpc_id}, {"securityGroupName", group_name(owner_, server.cluster)}};
  ALOFT_CO_LET(found, co_await project_.list(groups(), its_own));
  if (found.empty())
    co_return fail(ec::unavailable, "SCP does not list the cluster's security group");
  ALOFT_CO_LET(in_group, co_await project_.list(rules_of_group(groups().id_of(found.front()))));
  present_.insert(server.cluster);
  co_return co_await add_missing(rules_of_firewall(firewall_id),
                                 firewall_rules(in_group, rule_description(owner_, server), address));
}

awaitable<result<void>> firewalls::add_missing(collection rules, std::vector<rule> wanted) {
  vigil watch{fmt::format("put a {} in force", rules.noun)};
  // A listing may lag behind an order.
  std::set<std::string> ordered;
  while (true) {
    ALOFT_CO_LET(listed, co_await project_.list(rules));
    const auto [has_failed, is_deploying, missing] = progress_of(wanted, listed);
    if (has_failed)
      co_return fail(ec::failed, fmt::format("SCP has failed to put a {} in force", rules.noun),
                     "see why in SCP's console, and delete the rule there to have it made again");
    if (!is_deploying && !missing)
      co_return result<void>{};
    if (!is_deploying)
      if (const auto body = body_of(*missing); ordered.insert(body.dump()).second)
        ALOFT_CO_TRY(co_await project_.send_when_free(
            call_to("add a " + rules.noun, "POST", rules.create_path, body)));
    ALOFT_CO_TRY(co_await watch.pause());
  }
}

awaitable<result<std::vector<firewalls::gateway_rule>>> firewalls::fetch_gateway_rules() {
  ALOFT_CO_LET(firewall_ids, co_await ground_.all_firewalls());
  std::vector<gateway_rule> ours;
  for (const auto& firewall_id : firewall_ids) {
    const auto rules = rules_of_firewall(firewall_id);
    ALOFT_CO_LET(listed, co_await project_.list(rules));
    for (const auto& one : listed)
      if (auto mark = mark_in(owner_, one["ruleDescription"].text()))
        ours.push_back({firewall_id, rules.id_of(one), std::move(*mark), is_going(rules, one)});
  }
  co_return ours;
}

awaitable<result<bool>> firewalls::delete_gateway_rules(std::function<bool(const rule_mark&)> is_doomed) {
  ALOFT_CO_LET(listed, co_await gateway_rules_.since(cloud::now()));
  bool any_is_left = false;
  std::map<std::string, std::vector<std::string>> ids_by_firewall;
  for (const auto& one : listed->items) {
    if (!is_doomed(one.mark))
      continue;
    any_is_left = true;
    if (!one.is_going)
      ids_by_firewall[one.firewall_id].push_back(one.id);
  }
  for (const auto& [firewall_id, ids] : ids_by_firewall) {
    const auto body = json_value::object({{"ruleDeletionType", "PARTIAL"}, {"ruleIds", ids}});
    const auto rules = rules_of_firewall(firewall_id);
    auto call = call_to("delete firewall rules", "DELETE", rules.path, body);
    ALOFT_CO_TRY(as_deletion(co_await project_.send_about(rules, ids, std::move(call))));
  }
  co_return any_is_left;
}

awaitable<result<bool>> firewalls::delete_groups(cluster_id cluster) {
  const filters its_own{{"securityGroupName", group_name(owner_, cluster)}};
  ALOFT_CO_LET(found, co_await project_.list(groups(), its_own));
  // An item with no name would have passed the search, and may be anybody's.
  if (std::ranges::any_of(found, [](const json_value& one) { return one["securityGroupName"].is_null(); }))
    co_return fail(ec::unavailable, "SCP lists a security group with no name");
  for (const auto& one : found) {
    if (is_going(groups(), one))
      continue;
    const std::vector ids{groups().id_of(one)};
    auto call = call_to("delete a security group", "DELETE", groups().path_of(ids.front()));
    ALOFT_CO_TRY(as_deletion(co_await project_.send_about(groups(), ids, std::move(call))));
  }
  co_return !found.empty();
}

awaitable<void> firewalls::close_gateway(std::vector<std::string> server_ids) {
  const auto is_theirs = [&](const rule_mark& mark) {
    return std::ranges::count(server_ids, mark.server_id) > 0;
  };
  vigil watch{"delete them"};
  result<void> outcome;
  while (outcome) {
    const auto any_was_left = co_await delete_gateway_rules(is_theirs);
    if (!any_was_left)
      outcome = fail(any_was_left.error());
    else if (*any_was_left)
      outcome = co_await watch.pause();
    else
      co_return;
  }
  spdlog::warn("the firewall rules of a deleted server stay until its cluster is down: {}",
               outcome.error().message);
}

awaitable<result<deletion>> firewalls::release(release_request request) {
  const auto& cluster = request.cluster_id;
  const auto turn = co_await take_turn(cluster);
  // Trouble with one layer must not keep the other.
  const auto had_rules =
      co_await delete_gateway_rules([&](const rule_mark& mark) { return mark.cluster == cluster; });
  const auto had_groups = co_await delete_groups(cluster);
  if (had_rules.value_or(false) || had_groups.value_or(false))
    present_.insert(cluster);
  // A launch that failed for its key must be able to end. Whatever it may have left is the sweep's.
  const bool may_be_unused = !present_.contains(cluster) && !request.opened_ports_on;
  for (const auto& outcome : {had_rules, had_groups})
    if (!outcome && !(may_be_unused && outcome.error().code == ec::forbidden))
      co_return fail(outcome.error());
  if (had_rules.value_or(false) || had_groups.value_or(false))
    co_return deletion::under_way;
  present_.erase(cluster);
  co_return deletion::complete;
}

awaitable<result<std::vector<shared_object>>> firewalls::list() {
  ALOFT_CO_LET(all_groups, co_await project_.list(groups()));
  ALOFT_CO_LET(rules, co_await gateway_rules_.since(cloud::now()));
  std::vector<shared_object> objects;
  for (const auto& one : all_groups)
    if (const auto& name = one["securityGroupName"].text();
        const auto cluster = cluster_of_group(owner_, name))
      objects.push_back({"security-group", groups().id_of(one), name, *cluster});
  for (const auto& one : rules->items)
    objects.push_back({"firewall-rule", one.id, rule_description(owner_, one.mark), one.mark.cluster});
  co_return objects;
}

} // namespace aloft::scp
