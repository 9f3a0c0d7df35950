#include "provision/scp/servers.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "provision/cloud/image_list.hpp"
#include "provision/cloud/journaled_machines.hpp"
#include "provision/cloud/node_labels.hpp"
#include "provision/scp/firewalls.hpp"
#include "provision/scp/server_list.hpp"

namespace aloft::scp {
namespace {

/// What a server is made of, once all of it exists.
struct server_parts {
  placement place;
  std::string image_id;
  std::string key_pair_id;
  int disk_size_gib = 0;
  std::string script;
};

/// Only people read these: a listing does not have them.
json_value tags_for(const offer& chosen, const std::string& owner, const std::string& node) {
  auto labels = chosen.labels;
  labels["aloft-owner"] = owner;
  labels["aloft-node"] = node;
  json_value tags;
  for (const auto& [key, value] : labels)
    tags.push(json_value::object({{"tagKey", key}, {"tagValue", value}}));
  return tags;
}

json_value server_body(const offer& chosen, const std::string& owner, const std::string& node,
                       const server_parts& parts) {
  const auto name = server_name(owner, node);
  return json_value::object(
      {{"virtualServerName", name},
       {"serviceZoneId", parts.place.network.zone_id},
       {"serverType", chosen.instance_type},
       {"imageId", parts.image_id},
       {"keyPairId", parts.key_pair_id},
       {"securityGroupIds", json_value::list({parts.place.group_id})},
       // The others commit to one or three years.
       {"contractDiscount", "None"},
       {"deletionProtectionEnabled", false},
       {"nic", json_value::object({{"subnetId", parts.place.network.subnet_id}, {"natEnabled", true}})},
       {"blockStorage", json_value::object({{"blockStorageName", name},
                                            {"diskSize", parts.disk_size_gib},
                                            {"diskType", "SSD"},
                                            {"encryptEnabled", false}})},
       {"initialScript",
        json_value::object({{"encodingType", "plain"},
                            {"initialScriptShell", "bash"},
                            {"initialScriptType", "text"},
                            {"initialScriptContent", labelled_script(parts.script, owner, node)}})},
       {"tags", tags_for(chosen, owner, node)}});
}

class servers final : public cloud::journaled_machines {
public:
  servers(const std::shared_ptr<cloud::vendor>& scp, const account& which)
      : journaled_machines{scp, which},
        project_{scp, which.fingerprint},
        ground_{project_, owner()},
        firewalls_{project_, ground_, owner()},
        listed_{project_, owner()} {}

  awaitable<result<std::string>> check() override {
    ALOFT_CO_LET(zones, co_await ground_.zones());
    ALOFT_CO_LET(all, co_await project_.list(virtual_servers()));
    ALOFT_CO_TRY(co_await firewalls_.list());
    std::vector<std::string> names;
    for (const auto& [name, id] : zones)
      names.push_back(printable(name));
    co_return fmt::format("read the access key in {}; the project has {}, and the service zones {}",
                          credential_file, counted(all.size(), "virtual server"), join(names, ", "));
  }

  /// Only now is the server sure to have the address that the firewall needs.
  awaitable<result<void>> prepare(node_ref node, node_setup needs) override {
    ALOFT_CO_TRY(co_await firewalls_.open_gateway({cloud::cluster_of_node(node.name), node.id}));
    co_return co_await machines().prepare(std::move(node), std::move(needs));
  }

  awaitable<result<deletion>> release(release_request request) override {
    return firewalls_.release(std::move(request));
  }

  awaitable<result<std::vector<shared_object>>> list_shared() override { return firewalls_.list(); }

private:
  const std::string& owner() const { return vendor().context().owner; }

  awaitable<result<std::vector<instance>>> fetch_instances() override {
    ALOFT_CO_LET(launched, co_await launched_names());
    co_return co_await listed_.fetch(std::move(launched), unanswered_launches());
  }

  awaitable<result<std::string>> image_id_of(std::string image, std::string region) {
    if (!image.starts_with("skypilot:"))
      co_return image;
    ALOFT_CO_LET(id, co_await cloud::look_up_image(vendor(), image, region));
    if (id.empty())
      co_return fail(ec::unsupported,
                     fmt::format("SCP's catalog has no image {} in {}", quote(image), region),
                     "set image_id to the id of an image in that service zone");
    co_return id;
  }

  awaitable<result<std::string>> launch_one(create_request request, std::string name,
                                            sending_hook before_sending) override {
    ALOFT_CO_LET(details, json_value::parse(request.offer.details.text));
    ALOFT_CO_LET(image_id, co_await image_id_of(details["image"].text(), request.offer.region));
    ALOFT_CO_LET(place, co_await firewalls_.open_group(request));
    ALOFT_CO_LET(key_pair_id, co_await ground_.key_pair_id());
    const server_parts parts{place, image_id, key_pair_id, details["disk_size_gib"].integer().value_or(0),
                             machines().key_script("root")};
    auto call = call_to("launch " + request.offer.instance_type, "POST", virtual_servers().create_path,
                        server_body(request.offer, owner(), name, parts));
    // Giving up early would leave its outcome in doubt, which takes longer still.
    call.request.timeout = 2min;
    call.before_sending = std::move(before_sending);
    ALOFT_CO_LET(reply, co_await project_.send_when_free(std::move(call)));
    const auto& id = reply["resourceId"].text();
    if (id.empty())
      co_return fail(ec::outcome_unknown, "SCP took the launch, but named no server");
    listed_.note_launch(id);
    co_return id;
  }

  awaitable<result<void>> open_ports(create_request request) override {
    if (request.ports.empty())
      co_return result<void>{};
    ALOFT_CO_TRY(co_await firewalls_.open_group(request));
    ALOFT_CO_LET(all, co_await list());
    // One that has no address yet gets the group's ports as it is prepared.
    for (const auto& seen : all)
      if (cloud::cluster_of_node(seen.name) == request.cluster_id && !seen.address.empty() &&
          seen.state < instance_state::broken)
        ALOFT_CO_TRY(co_await firewalls_.open_gateway({request.cluster_id, seen.id}));
    co_return result<void>{};
  }

  awaitable<result<void>> give_order(std::string id, cloud::call order) {
    auto reply = co_await send_about_server(project_, std::move(id), std::move(order));
    if (!reply && reply.error().code == ec::conflict)
      reply.error().code = ec::unavailable;
    ALOFT_CO_TRY(reply);
    co_return result<void>{};
  }

  awaitable<result<void>> delete_instances(std::vector<std::string> ids) override {
    result<void> outcome;
    std::vector<std::string> going;
    for (const auto& id : ids) {
      result<void> ordered;
      if (!listed_.is_going(id))
        ordered = co_await give_order(
            id, call_to("delete a virtual server", "DELETE", virtual_servers().path_of(id)));
      if (ordered)
        listed_.note_deletion(id);
      else
        outcome = ordered;
      if (ordered || ordered.error().code == ec::not_found)
        going.push_back(id);
    }
    // A firewall can be busy for minutes, which must not hold up the end of another server's bill.
    if (!going.empty())
      vendor().context().loop.spawn(firewalls_.close_gateway(std::move(going)));
    co_return outcome;
  }

  awaitable<result<void>> switch_power(const std::string& id, const std::string& verb) {
    listed_.note_switch(id);
    return give_order(id, call_to(verb + " a virtual server", "POST",
                                  virtual_servers().path_of(id) + '/' + verb, json_value::object({})));
  }

  awaitable<result<void>> stop_instance(std::string id) override { return switch_power(id, "stop"); }
  awaitable<result<void>> start_instance(std::string id) override { return switch_power(id, "start"); }

  client project_;
  groundwork ground_;
  firewalls firewalls_;
  server_list listed_;
};

} // namespace

std::unique_ptr<provider> open_servers(const std::shared_ptr<cloud::vendor>& scp, const account& which) {
  return std::make_unique<servers>(scp, which);
}

} // namespace aloft::scp
