#include "provision/scp/groundwork.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "provision/scp/names.hpp"

namespace aloft::scp {
namespace {

constexpr auto own_subnet_range = "192.168.0.0/24";

collection vpcs() {
  return {"VPC", "vpc", "/vpc/v2/vpcs", "/vpc/v3/vpcs"};
}

collection subnets() {
  return {"subnet", "subnet", "/subnet/v2/subnets", "/subnet/v2/subnets"};
}

collection gateways() {
  return {"internet gateway", "internetGateway", "/internet-gateway/v2/internet-gateways",
          "/internet-gateway/v4/internet-gateways", "ATTACHED"};
}

collection firewall_list() {
  return {"firewall", "firewall", "/firewall/v2/firewalls"};
}

collection key_pairs() {
  return {"key pair", "keyPair", "/key-pair/v1/key-pairs", "/key-pair/v1/key-pairs"};
}

/// Of the ready ones in a VPC, the one with the least id, so that a cluster's nodes get the same.
const json_value* first_ready(const collection& kind, const std::vector<json_value>& items,
                              const std::string& vpc_id) {
  const json_value* first = nullptr;
  for (const auto& item : items)
    if (item["vpcId"].text() == vpc_id && kind.is_ready(item) &&
        (first == nullptr || kind.id_of(item) < kind.id_of(*first)))
      first = &item;
  return first;
}

} // namespace

awaitable<result<std::map<std::string, std::string>>> groundwork::zones() {
  ALOFT_CO_LET(project, co_await project_.project_id());
  const auto path = fmt::format("/project/v3/projects/{}/zones", percent_encode(project));
  ALOFT_CO_LET(reply, co_await project_.send_when_free(call_to("list the service zones", "GET", path)));
  if (!has_contents(reply))
    co_return fail(ec::unavailable, "SCP's list of service zones lacks a field");
  std::map<std::string, std::string> ids;
  for (const auto& zone : reply["contents"].items())
    if (const auto& id = zone["serviceZoneId"].text(); !id.empty())
      ids[to_upper(zone["serviceZoneName"].text())] = id;
  co_return ids;
}

awaitable<result<std::vector<network>>> groundwork::networks_in(std::string region) {
  region = to_upper(region);
  return networks_.get(region, find_or_make_networks(region));
}

awaitable<result<std::vector<network>>> groundwork::find_or_make_networks(std::string region) {
  ALOFT_CO_LET(zone_ids, co_await zones());
  if (!zone_ids.contains(region))
    co_return fail({ec::unsupported, "the SCP project has no service zone " + quote(region),
                    "add it to the project in SCP's console; `aloftctl check scp` lists those that it has",
                    reach::region});
  ALOFT_CO_LET(found, co_await find_networks(zone_ids[region]));
  if (found.empty()) {
    ALOFT_CO_LET(made, co_await make_network(zone_ids[region]));
    found.push_back(std::move(made));
  }
  co_return found;
}

awaitable<result<std::vector<network>>> groundwork::find_networks(std::string zone_id) {
  const filters in_zone{{"serviceZoneId", zone_id}};
  ALOFT_CO_LET(all_vpcs, co_await project_.list(vpcs(), in_zone));
  ALOFT_CO_LET(all_subnets, co_await project_.list(subnets()));
  ALOFT_CO_LET(all_gateways, co_await project_.list(gateways()));
  std::erase_if(all_subnets, [](const json_value& one) { return one["subnetType"].text() != "PUBLIC"; });
  std::ranges::sort(all_vpcs, {}, [](const json_value& vpc) {
    return std::pair{!vpc["vpcName"].text().starts_with("aloft"), vpc["vpcId"].text()};
  });
  std::vector<network> found;
  for (const auto& vpc : all_vpcs) {
    const auto& id = vpc["vpcId"].text();
    const auto* subnet = first_ready(subnets(), all_subnets, id);
    if (vpcs().is_ready(vpc) && subnet != nullptr && first_ready(gateways(), all_gateways, id) != nullptr)
      found.push_back({zone_id, id, (*subnet)["subnetId"].text(), (*subnet)["subnetCidrBlock"].text()});
  }
  co_return found;
}

awaitable<result<network>> groundwork::make_network(std::string zone_id) {
  const auto name = network_name(zone_id);
  const filters own_vpc{{"serviceZoneId", zone_id}, {"vpcName", name}};
  const auto vpc = json_value::object({{"serviceZoneId", zone_id}, {"vpcName", name}});
  ALOFT_CO_LET(vpc_id, co_await project_.obtain(vpcs(), own_vpc, vpc));

  const filters own_subnet{{"vpcId", vpc_id}, {"subnetName", name}};
  const auto subnet = json_value::object({{"vpcId", vpc_id},
                                          {"subnetName", name},
                                          {"subnetCidrBlock", own_subnet_range},
                                          {"subnetType", "PUBLIC"}});
  ALOFT_CO_LET(subnet_id, co_await project_.obtain(subnets(), own_subnet, subnet));

  const filters in_vpc{{"vpcId", vpc_id}};
  const auto gateway = json_value::object({{"vpcId", vpc_id},
                                           {"internetGatewayType", "SHARED"},
                                           {"firewallEnabled", true},
                                           {"firewallLoggable", false}});
  ALOFT_CO_TRY(co_await project_.obtain(gateways(), in_vpc, gateway));
  // The gateway's coming changes the VPC's state for a while.
  ALOFT_CO_TRY(co_await project_.obtain(vpcs(), own_vpc, vpc));
  co_return network{zone_id, vpc_id, subnet_id, own_subnet_range};
}

awaitable<result<std::string>> groundwork::firewall_of(std::string vpc_id) {
  const filters in_vpc{{"vpcId", vpc_id}};
  ALOFT_CO_LET(its_gateways, co_await project_.list(gateways(), in_vpc));
  ALOFT_CO_LET(its_firewalls, co_await project_.list(firewall_list(), in_vpc));
  // The VPC's other firewalls guard its links to private networks, and its load balancers.
  for (const auto& firewall : its_firewalls)
    for (const auto& gateway : its_gateways)
      if (firewall["objectId"] == gateway["internetGatewayId"] &&
          firewall["firewallState"].text() != "INACTIVE")
        co_return firewall["firewallId"].text();
  co_return "";
}

awaitable<result<std::vector<std::string>>> groundwork::all_firewalls() {
  ALOFT_CO_LET(listed, co_await project_.list(firewall_list()));
  std::vector<std::string> ids;
  for (const auto& firewall : listed)
    ids.push_back(firewall["firewallId"].text());
  co_return ids;
}

awaitable<result<std::string>> groundwork::key_pair_id() {
  const auto name = "aloft-" + owner_;
  return key_pairs_.get(name, project_.obtain(key_pairs(), {{"keyPairName", name}},
                                              json_value::object({{"keyPairName", name}})));
}

} // namespace aloft::scp
