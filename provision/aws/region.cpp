#include "provision/aws/region.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/system.hpp"
#include "provision/aws/documents.hpp"
#include "provision/aws/instances.hpp"
#include "provision/cloud/api.hpp"
#include "provision/cloud/image_list.hpp"

namespace aloft::aws {
namespace {

constexpr int most_route_tables_on_a_page = 100;

std::unexpected<refusal> refuse(failure why) {
  return std::unexpected{refusal{std::move(why)}};
}

} // namespace

region::region(std::shared_ptr<cloud::vendor> cloud, std::shared_ptr<keyring> keys, account where)
    : vendor_{std::move(cloud)},
      keys_{std::move(keys)},
      where_{std::move(where)},
      transport_{vendor_, where_.fingerprint + '-' + where_.region} {}

awaitable<answer<service_reply>> region::send(service_call wanted) {
  if (!is_region_name(where_.region))
    co_return refuse(
        {ec::forbidden, quote(where_.region) + " is no region of AWS", "mend the catalog", reach::region});
  const auto first = co_await keys_->log_in_to(where_, trust::last_known);
  if (!first)
    co_return refuse(first.error());
  auto reply = co_await transport_.send(wanted, first->key);
  if (reply || !blames_the_key(reply.error().code))
    co_return reply;
  keys_->doubt(first->plan.name);
  const auto second = co_await keys_->log_in_to(where_);
  if (!second)
    co_return refuse(second.error());
  if (second->key != first->key)
    reply = co_await transport_.send(wanted, second->key);
  // STS has just taken this key.
  if (!reply && reply.error().code == "AuthFailure") {
    reply.error().why.extent = reach::region;
    reply.error().why.hint =
        fmt::format("the credentials are valid, so check that {} is enabled for the account", where_.region);
  }
  co_return reply;
}

awaitable<answer<element>> region::call(query form, std::function<result<void>()> is_still_wanted) {
  auto wanted = call_of(service::ec2, where_.region, form);
  wanted.is_still_wanted = std::move(is_still_wanted);
  auto reply = co_await send(std::move(wanted));
  if (!reply)
    co_return std::unexpected{std::move(reply).error()};
  co_return std::move(reply->xml);
}

awaitable<answer<std::vector<element>>> region::list(query form, const char* set, int page_size) {
  if (page_size > 0)
    form.set("MaxResults", page_size);
  std::vector<element> all;
  std::set<std::string> tokens;
  for (auto next = form;;) {
    const auto page = co_await call(std::move(next));
    if (!page)
      co_return std::unexpected{page.error()};
    const auto token = page->text("nextToken");
    if (!page->at(set) || !tokens.insert(token).second || tokens.size() > cloud::most_pages)
      co_return refuse(
          {ec::unavailable, fmt::format("the reply to {} is not a whole listing", form.action())});
    std::ranges::move(page->items(set), std::back_inserter(all));
    if (token.empty())
      co_return all;
    next = form;
    next.set("NextToken", token);
  }
}

awaitable<result<std::vector<element>>> region::list_or_fail(query form, const char* set, int page_size) {
  ALOFT_CO_LET(items, co_await list(std::move(form), set, page_size));
  co_return std::move(items);
}

awaitable<answer<std::vector<element>>> region::nodes_tagged(std::string tag, std::string value) {
  query form{"DescribeInstances"};
  form.filter(fmt::format("tag:{}", owner_tag), {owner()});
  if (tag != owner_tag)
    form.filter("tag:" + tag, {std::move(value)});
  const auto reservations = co_await list(std::move(form), "reservationSet");
  if (!reservations)
    co_return std::unexpected{reservations.error()};
  std::vector<element> nodes;
  for (const auto& one : *reservations)
    std::ranges::move(nodes_in(one), std::back_inserter(nodes));
  co_return nodes;
}

awaitable<result<network>> region::network_for(network_request wanted) {
  return networks_.get(wanted, fetch_network(wanted));
}

awaitable<result<network>> region::fetch_network(network_request wanted) {
  ALOFT_CO_LET(vpcs, co_await list(query{"DescribeVpcs"}, "vpcSet"));
  ALOFT_CO_LET(subnets, co_await list(query{"DescribeSubnets"}, "subnetSet"));
  ALOFT_CO_LET(tables,
               co_await list(query{"DescribeRouteTables"}, "routeTableSet", most_route_tables_on_a_page));
  network_listing found{std::move(vpcs), std::move(subnets), std::move(tables)};
  if (!wanted.security_group.empty()) {
    query form{"DescribeSecurityGroups"};
    if (const auto ids = wanted.group_ids(); ids.empty())
      form.filter("group-name", {literally(wanted.security_group)});
    else
      form.filter("group-id", ids);
    ALOFT_CO_LET(groups, co_await list(std::move(form), "securityGroupInfo"));
    found.security_groups = std::move(groups);
  }
  co_return choose_network(wanted, found);
}

awaitable<result<image>> region::image_for(offer machine, launch_details details) {
  const auto usual = default_image_for(machine, details.wants_efa);
  return images_.get(fmt::format("{} {} {}", details.image, usual.tag, usual.series),
                     fetch_image(details.image, usual));
}

awaitable<result<std::optional<image>>> region::describe_image(query form) {
  // With pages, EC2 would walk through all public images, a thousand at a time.
  const auto described = co_await list(std::move(form), "imagesSet", 0);
  if (!described && described.error().code.starts_with("InvalidAMIID."))
    co_return std::nullopt;
  ALOFT_CO_TRY(described);
  co_return newest_image(*described);
}

awaitable<result<image>> region::fetch_image(std::string asked, default_image usual) {
  const bool is_default = asked.empty() || is_default_tag(asked);
  auto id = asked.empty() ? usual.tag : asked;
  if (id.starts_with("skypilot:")) {
    auto tagged = co_await cloud::look_up_image(*vendor_, id, where_.region);
    if (!tagged && (tagged.error().code != ec::not_found || !is_default || usual.series.empty())) {
      tagged.error().extent = asked.empty() ? reach::offer : reach::account;
      co_return fail(tagged.error());
    }
    id = tagged.value_or("");
  }
  if (!id.empty()) {
    ALOFT_CO_LET(found, co_await describe_image(query{"DescribeImages"}.set("ImageId.1", id)));
    if (found)
      co_return *found;
  }
  if (is_default && !usual.series.empty()) {
    query form{"DescribeImages"};
    form.set("Owner.1", "amazon").filter("name", {usual.series});
    ALOFT_CO_LET(found, co_await describe_image(std::move(form)));
    if (found)
      co_return *found;
  }
  if (is_default)
    co_return fail(ec::unsupported, "the region has no default image for this machine",
                   "name an AMI as image_id");
  co_return fail(
      {ec::unsupported,
       fmt::format("the region has no image {} that is available and boots from EBS", quote(asked)),
       "an AMI belongs to one region: name that in infra, or give image_id one for each", reach::region});
}

awaitable<result<int>> region::efa_interfaces_of(std::string instance_type) {
  query form{"DescribeInstanceTypes"};
  form.filter("instance-type", {instance_type});
  ALOFT_CO_LET(types,
               co_await facts_.get(instance_type, list_or_fail(std::move(form), "instanceTypeSet", 0)));
  if (types.empty() || types.front().text("networkInfo/efaSupported") != "true")
    co_return 0;
  co_return std::max(types.front().number("networkInfo/efaInfo/maximumEfaInterfaces"), 1);
}

awaitable<std::optional<double>> region::vcpus_allowed_by(std::string quota_code) {
  co_return (co_await quotas_.get(quota_code, fetch_quota(quota_code))).value_or(std::nullopt);
}

awaitable<result<std::optional<double>>> region::fetch_quota(std::string quota_code) {
  const auto reply = co_await send({service::quotas, where_.region, "GetServiceQuota",
                                    fmt::format(R"({{"ServiceCode":"ec2","QuotaCode":"{}"}})", quota_code)});
  co_return reply ? json_quota(reply->json) : std::nullopt;
}

awaitable<result<std::map<std::string, std::string>>> region::zone_ids() {
  ALOFT_CO_LET(zones, co_await facts_.get("zones", list_or_fail(query{"DescribeAvailabilityZones"},
                                                                "availabilityZoneInfo", 0)));
  std::map<std::string, std::string> ids;
  for (const auto& zone : zones)
    ids[zone.text("zoneName")] = zone.text("zoneId");
  co_return ids;
}

awaitable<result<std::vector<std::string>>> region::enabled_regions() {
  ALOFT_CO_LET(listed,
               co_await facts_.get("regions", list_or_fail(query{"DescribeRegions"}, "regionInfo", 0)));
  std::vector<std::string> names;
  for (const auto& one : listed)
    if (one.text("optInStatus") != "not-opted-in")
      names.push_back(one.text("regionName"));
  co_return names;
}

awaitable<result<std::vector<reservation>>> region::recent_reservations(reservation_request wanted) {
  return reservations_.get(wanted, reservations(wanted));
}

awaitable<result<std::vector<reservation>>> region::reservations(reservation_request wanted) {
  if (!wanted.asks_for_any())
    co_return std::vector<reservation>{};
  ALOFT_CO_LET(described, co_await list(describe_reservations(), "capacityReservationSet"));
  co_return usable_reservations(described, wanted);
}

regions::regions(const provider_context& context)
    : vendor_{std::make_shared<cloud::vendor>(context, "aws", "AWS")},
      keys_{std::make_shared<keyring>(vendor_)} {}

region& regions::of(const account& where) {
  return all_.try_emplace(where, vendor_, keys_, where).first->second;
}

region& regions::of(const login& who, const std::string& name) {
  return of(account_of(who, name));
}

account account_of(const login& who, const std::string& region_name) {
  return {.provider = "aws", .name = who.plan.name, .fingerprint = who.account_id, .region = region_name};
}

} // namespace aloft::aws
