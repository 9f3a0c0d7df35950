#include "provision/scp/server_list.hpp"

#include <algorithm>

#include "core/base/encoding.hpp"
#include "provision/cloud/excerpt.hpp"
#include "provision/cloud/node_labels.hpp"
#include "provision/scp/names.hpp"

namespace aloft::scp {
namespace {

/// Somebody may stop and start a server between two listings.
constexpr duration public_address_life = 1min;
/// For so long, a server whose details cannot be had makes the listing fail, since it may be a live node.
constexpr duration patience_for_details = 1min;

/// Any other is `starting`.
constexpr std::pair<std::string_view, instance_state> states[] = {
    {"RUNNING", instance_state::running}, {"STOPPING", instance_state::stopping},
    {"STOPPED", instance_state::stopped}, {"TERMINATING", instance_state::broken},
    {"TERMINATED", instance_state::gone},
};

instance_state state_named(std::string_view word) {
  const auto* found = std::ranges::find_if(states, [&](const auto& row) { return row.first == word; });
  return found == std::end(states) ? instance_state::starting : found->second;
}

/// For a question about a server that was listed a moment ago.
result<json_value> as_part_of_listing(result<json_value> reply) {
  if (!reply && (reply.error().code == ec::not_found || reply.error().code == ec::conflict))
    reply.error().code = ec::unavailable;
  return reply;
}

} // namespace

collection virtual_servers() {
  return {"virtual server", "virtualServer", "/virtual-server/v2/virtual-servers",
          "/virtual-server/v4/virtual-servers"};
}

awaitable<result<json_value>> send_about_server(client& project, std::string server_id, cloud::call wanted) {
  return project.send_about(virtual_servers(), {std::move(server_id)}, std::move(wanted));
}

awaitable<result<json_value>> details_of(client& project, std::string server_id) {
  auto call = call_to("describe a virtual server", "GET",
                      "/virtual-server/v3/virtual-servers/" + percent_encode(server_id));
  co_return as_part_of_listing(co_await send_about_server(project, std::move(server_id), std::move(call)));
}

awaitable<result<std::vector<instance>>> server_list::fetch(std::map<std::string, std::string> launched,
                                                            std::vector<std::string> unanswered) {
  const auto kind = virtual_servers();
  ALOFT_CO_LET(listed, co_await project_.list(kind));
  std::vector<instance> ours;
  std::set<std::string> ids;
  going_.clear();
  nodes_.merge(launched);
  std::map<std::string, std::string> awaited;
  for (const auto& node : unanswered)
    awaited[server_name(owner_, node)] = node;
  for (const auto& one : listed) {
    const auto& id = kind.id_of(one);
    const auto& name = one["virtualServerName"].text();
    const auto state = state_named(kind.state_of(one));
    ids.insert(id);
    if (state >= instance_state::broken)
      going_.insert(id);
    if (!nodes_.contains(id)) {
      if (name.empty())
        co_return fail(ec::unavailable, "SCP lists a virtual server with no name");
      // One that has ended may have no details left.
      if (!may_name_a_node(owner_, name) || state == instance_state::gone)
        continue;
      if (awaited.contains(name))
        nodes_[id] = awaited.at(name);
      else
        ALOFT_CO_TRY(co_await identify(id, name));
    }
    if (!nodes_.contains(id)) {
      ours.push_back({.name = name, .state = state, .id = id});
    } else if (!nodes_[id].empty()) {
      ALOFT_CO_LET(seen, co_await instance_of(one, nodes_[id]));
      ours.push_back(std::move(seen));
    }
  }
  const auto is_unlisted = [&](const auto& entry) { return !ids.contains(entry.first); };
  std::erase_if(nodes_, is_unlisted);
  std::erase_if(undescribed_since_, is_unlisted);
  std::erase_if(public_addresses_, is_unlisted);
  co_return ours;
}

awaitable<result<void>> server_list::identify(std::string id, std::string name) {
  const auto details = co_await details_of(project_, id);
  if (!details) {
    const auto since = undescribed_since_.try_emplace(id, cloud::now()).first->second;
    if (cloud::now() < since + patience_for_details)
      co_return fail(details.error());
  } else if (const auto label = label_in((*details)["initialScriptContent"].text())) {
    const auto node = cloud::node_in(*label, owner_).value_or("");
    // Somebody's copy has the same script.
    nodes_[id] = name == server_name(owner_, node) ? node : "";
  }
  co_return result<void>{};
}

awaitable<result<instance>> server_list::instance_of(json_value listed, std::string node) {
  const auto& word = listed["virtualServerState"].text();
  instance seen{.name = node,
                .token = cloud::token_in(node),
                .state = state_named(word),
                .reason = word.empty() ? "SCP gives it no state" : "SCP has it as " + cloud::excerpt(word),
                .id = listed["virtualServerId"].text(),
                .address = listed["ip"].text()};
  if (word == "CREATING")
    never_ran_.insert(seen.id);
  // A server that has run has the user's files, and may come back.
  else if (word == "ERROR" && never_ran_.contains(seen.id))
    seen.state = instance_state::broken;
  else if (seen.state != instance_state::starting)
    never_ran_.erase(seen.id);

  if (seen.state != instance_state::running) {
    public_addresses_.erase(seen.id);
    co_return seen;
  }
  ALOFT_CO_LET(public_address, co_await public_address_of(seen.id));
  seen.public_address = std::move(public_address);
  seen.reason.clear();
  if (seen.address.empty() || seen.public_address.empty()) {
    seen.state = instance_state::starting;
    seen.reason = "it runs, but SCP has not given it both of its addresses";
  }
  co_return seen;
}

awaitable<result<std::string>> server_list::public_address_of(std::string id) {
  if (const auto known = public_addresses_.find(id);
      known != public_addresses_.end() && cloud::now() < known->second.at + public_address_life)
    co_return known->second.address;
  auto call = call_to("list a server's interfaces", "GET", virtual_servers().path_of(id) + "/nics");
  ALOFT_CO_LET(reply, as_part_of_listing(co_await send_about_server(project_, id, std::move(call))));
  for (const auto& nic : reply["contents"].items()) {
    if (const auto& address = nic["natIp"].text(); !address.empty()) {
      public_addresses_[id] = {address, cloud::now()};
      co_return address;
    }
  }
  co_return "";
}

} // namespace aloft::scp
