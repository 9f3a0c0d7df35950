#include "provision/aws/groups.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "provision/aws/instances.hpp"
#include "provision/aws/run_request.hpp"

namespace aloft::aws {
namespace {

constexpr auto security_group = "security-group";
constexpr auto placement_group_kind = "placement-group";

/// As a rule, this stands for all traffic within the group.
constexpr port_range among_members{-1, -1};
constexpr port_range ssh_port{22, 22};

/// With their pauses, these come to about 12 seconds.
constexpr int most_looks_for_a_new_group = 7;

bool denies_a_group(std::string_view code) {
  return code == "InvalidGroup.NotFound" || code == "InvalidSecurityGroupID.NotFound" ||
         code == "InvalidPlacementGroup.Unknown";
}

query rules_query(const std::string& action, const std::string& group_id,
                  const std::vector<port_range>& rules) {
  query form{action};
  form.set("GroupId", group_id);
  for (size_t i = 0; i < rules.size(); ++i) {
    const auto rule = fmt::format("IpPermissions.{}.", i + 1);
    if (rules[i] == among_members)
      form.set(rule + "IpProtocol", "-1").set(rule + "Groups.1.GroupId", group_id);
    else
      form.set(rule + "IpProtocol", "tcp")
          .set(rule + "FromPort", rules[i].first)
          .set(rule + "ToPort", rules[i].last)
          .set(rule + "IpRanges.1.CidrIp", "0.0.0.0/0");
  }
  return form;
}

} // namespace

awaitable<answer<element>> call_with_new_group(region& ec2, query form,
                                               std::function<result<void>()> is_still_wanted) {
  for (int looks = 1;; ++looks) {
    auto reply = co_await ec2.call(form, is_still_wanted);
    if (reply || !denies_a_group(reply.error().code) || looks == most_looks_for_a_new_group)
      co_return reply;
    co_await io::sleep_for(backoff(looks, 250ms, 4s));
  }
}

cluster_groups::cluster_groups(region& ec2) : ec2_{ec2}, listing_{[this] { return fetch_all(); }, 500ms} {}

std::string cluster_groups::name_for(const cluster_id& cluster) const {
  return fmt::format("aloft-{}-{}", ec2_.owner(), cluster.text);
}

cluster_groups::sighting* cluster_groups::recent(const cluster_id& cluster, const std::string& name,
                                                 const std::string& vpc_id) {
  for (auto& [id, seen] : sightings_)
    if (seen.object.cluster_id == cluster && seen.object.name == name && seen.vpc_id == vpc_id &&
        cloud::now() < seen.at + settling_time)
      return &seen;
  return nullptr;
}

cluster_groups::sighting& cluster_groups::note(shared_object object, std::string vpc_id) {
  auto& seen = sightings_[object.id];
  return seen = {std::move(object), std::move(vpc_id), cloud::now()};
}

awaitable<result<cluster_groups::firewall>> cluster_groups::make_firewall(create_request request,
                                                                          std::string vpc_id) {
  const auto name = name_for(request.cluster_id);
  may_have_groups_[request.cluster_id] = true;
  query form{"CreateSecurityGroup"};
  form.set("GroupName", name)
      .set("GroupDescription", "The nodes of one cluster of aloft")
      .set("VpcId", vpc_id);
  tag_on_creation(form, {security_group}, cluster_tags(ec2_.owner(), request));
  const auto made = co_await ec2_.call(std::move(form));
  if (made && made->text("groupId").empty())
    co_return fail(ec::outcome_unknown, "CreateSecurityGroup named no group");
  if (made)
    co_return firewall{made->text("groupId"), true};
  if (made.error().code != "InvalidGroup.Duplicate")
    co_return fail(made.error());
  query search{"DescribeSecurityGroups"};
  search.filter("group-name", {name}).filter("vpc-id", {vpc_id});
  for (int looks = 1; looks < most_looks_for_a_new_group; ++looks) {
    ALOFT_CO_LET(found, co_await ec2_.list(search, "securityGroupInfo"));
    if (!found.empty())
      co_return firewall{found.front().text("groupId")};
    co_await io::sleep_for(backoff(looks, 250ms, 4s));
  }
  co_return fail(ec::outcome_unknown,
                 fmt::format("the security group {} exists, but is not listed yet", name));
}

awaitable<result<void>> cluster_groups::authorize(std::string action, std::string group_id,
                                                  std::vector<port_range> rules) {
  const auto reply = co_await call_with_new_group(ec2_, rules_query(action, group_id, rules));
  if (!reply && reply.error().code != "InvalidPermission.Duplicate")
    co_return fail(reply.error());
  // One rule that is there already has all of them refused.
  if (!reply && rules.size() > 1)
    for (const auto& rule : rules)
      ALOFT_CO_TRY(co_await authorize(action, group_id, std::vector{rule}));
  co_return result<void>{};
}

awaitable<result<cluster_groups::firewall>> cluster_groups::ensure_firewall(create_request request,
                                                                            launch_details details,
                                                                            std::string vpc_id) {
  const auto name = name_for(request.cluster_id);
  auto rules = merged(request.ports, details.admits_ssh ? std::vector{ssh_port} : std::vector<port_range>{});
  rules.push_back(among_members);
  firewall group;
  if (const auto* seen = recent(request.cluster_id, name, vpc_id)) {
    group.id = seen->object.id;
    if (seen->rules == rules && !details.wants_efa)
      co_return group;
  } else {
    ALOFT_CO_LET(made, co_await make_firewall(request, vpc_id));
    group = made;
    note({security_group, group.id, name, request.cluster_id}, vpc_id);
  }
  ALOFT_CO_TRY(co_await authorize("AuthorizeSecurityGroupIngress", group.id, rules));
  // EFA's traffic has no IP addresses, so the usual rule that lets everything out does not cover it.
  if (details.wants_efa)
    ALOFT_CO_TRY(co_await authorize("AuthorizeSecurityGroupEgress", group.id, std::vector{among_members}));
  if (auto* seen = recent(request.cluster_id, name, vpc_id))
    seen->rules = std::move(rules);
  co_return group;
}

awaitable<result<std::string>> cluster_groups::ensure_placement(create_request request,
                                                                std::string zone_name) {
  // A group cannot span zones, and the nodes of a failed attempt may still be in another.
  const auto name = fmt::format("{}-{}", name_for(request.cluster_id), zone_name);
  if (recent(request.cluster_id, name, "") != nullptr)
    co_return name;
  may_have_groups_[request.cluster_id] = true;
  query form{"CreatePlacementGroup"};
  form.set("GroupName", name).set("Strategy", "cluster");
  tag_on_creation(form, {placement_group_kind}, cluster_tags(ec2_.owner(), request));
  const auto made = co_await ec2_.call(std::move(form));
  if (!made && made.error().code != "InvalidPlacementGroup.Duplicate")
    co_return fail(made.error());
  note({placement_group_kind, name, name, request.cluster_id}, "");
  co_return name;
}

awaitable<result<std::vector<shared_object>>> cluster_groups::fetch_all() {
  const auto ours = [&](const char* action) {
    return query{action}.filter(fmt::format("tag:{}", owner_tag), {ec2_.owner()});
  };
  std::vector<shared_object> all;
  // The name is checked too, since tags are copied along with a group.
  const auto add = [&](const char* kind, const element& group, const char* id) {
    const cluster_id cluster{group.tag(cluster_tag)};
    if (group.text("groupName").starts_with(name_for(cluster)))
      all.push_back({kind, group.text(id), group.text("groupName"), cluster});
  };
  ALOFT_CO_LET(firewalls, co_await ec2_.list(ours("DescribeSecurityGroups"), "securityGroupInfo"));
  for (const auto& group : firewalls)
    add(security_group, group, "groupId");
  const auto placements = co_await ec2_.list(ours("DescribePlacementGroups"), "placementGroupSet", 0);
  // Only EFA needs rights to placement groups.
  if (!placements && placements.error().code == "UnauthorizedOperation")
    co_return all;
  ALOFT_CO_TRY(placements);
  for (const auto& group : *placements)
    if (group.text("state") != "deleted")
      add(placement_group_kind, group, "groupName");
  co_return all;
}

awaitable<result<std::vector<shared_object>>> cluster_groups::list() {
  ALOFT_CO_LET(listed, co_await listing_.since(cloud::now()));
  co_return listed->items;
}

awaitable<result<deletion>> cluster_groups::remove(shared_object object) {
  const bool is_firewall = object.kind == security_group;
  query form{is_firewall ? "DeleteSecurityGroup" : "DeletePlacementGroup"};
  form.set(is_firewall ? "GroupId" : "GroupName", object.id);
  const auto reply = co_await ec2_.call(std::move(form));
  if (!reply && reply.error().why.code == ec::conflict)
    co_return fail(ec::conflict, fmt::format("the {} {} is still in use", object.kind, object.id),
                   "an instance takes some minutes to let go of it; another group's rule may also name it");
  if (!reply && !denies_a_group(reply.error().code))
    co_return fail(reply.error());
  if (const auto seen = sightings_.find(object.id);
      !reply && seen != sightings_.end() && cloud::now() < seen->second.at + settling_time)
    co_return deletion::under_way;
  sightings_.erase(object.id);
  co_return deletion::complete;
}

awaitable<result<deletion>> cluster_groups::release(release_request request) {
  std::map<std::string, shared_object> doomed;
  for (const auto& [id, seen] : sightings_)
    if (seen.object.cluster_id == request.cluster_id)
      doomed[id] = seen.object;
  auto listed = co_await list();
  // A region that is closed to these credentials, which are valid, has let them make nothing either.
  if (!listed && listed.error().code == ec::forbidden && listed.error().extent == reach::region &&
      doomed.empty() && !request.opened_ports_on) {
    may_have_groups_.erase(request.cluster_id);
    co_return deletion::complete;
  }
  // A region that has been silent all along must not hold up a `down`.
  if (const auto known = may_have_groups_.find(request.cluster_id);
      !listed && known != may_have_groups_.end() && !known->second) {
    may_have_groups_.erase(known);
    co_return deletion::complete;
  }
  ALOFT_CO_TRY(listed);
  may_have_groups_.erase(request.cluster_id);
  for (const auto& object : *listed)
    if (object.cluster_id == request.cluster_id)
      doomed[object.id] = object;
  auto outcome = deletion::complete;
  for (const auto& [id, object] : doomed) {
    ALOFT_CO_LET(removed, co_await remove(object));
    outcome = std::min(outcome, removed);
  }
  co_return outcome;
}

} // namespace aloft::aws
