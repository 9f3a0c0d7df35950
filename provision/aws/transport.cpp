#include "provision/aws/transport.hpp"

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/yaml/shape.hpp"
#include "os/system.hpp"
#include "provision/cloud/api.hpp"

namespace aloft::aws {
namespace {

/// EC2 has a bucket for each action. These are the sizes that it gives an account to begin with.
const cloud::rate_limits& rate_limits() {
  constexpr cloud::rate read{100, 50ms};
  constexpr cloud::rate unfiltered_read{50, 100ms};
  constexpr cloud::rate change{50, 200ms};
  constexpr cloud::rate launch{5, 500ms};
  static const cloud::rate_limits limits{
      {"AssumeRole", read},
      {"AssumeRoleWithWebIdentity", read},
      {"AuthorizeSecurityGroupEgress", change},
      {"AuthorizeSecurityGroupIngress", change},
      {"CreatePlacementGroup", change},
      {"CreateSecurityGroup", change},
      {"DeletePlacementGroup", change},
      {"DeleteSecurityGroup", change},
      {"DescribeAvailabilityZones", unfiltered_read},
      {"DescribeCapacityReservations", read},
      {"DescribeImages", read},
      {"DescribeInstanceTypes", read},
      {"DescribeInstances", read},
      {"DescribePlacementGroups", read},
      {"DescribeRegions", unfiltered_read},
      {"DescribeRouteTables", read},
      {"DescribeSecurityGroups", read},
      {"DescribeSubnets", read},
      {"DescribeVpcs", read},
      {"GetCallerIdentity", read},
      {"GetConsoleOutput", unfiltered_read},
      {"GetFederationToken", read},
      {"GetServiceQuota", {5, 200ms}},
      {"ModifyInstanceAttribute", change},
      {"RunInstances", launch},
      {"StartInstances", launch},
      {"StopInstances", change},
      {"TerminateInstances", {100, 200ms}},
  };
  return limits;
}

std::string_view signing_name(service which) {
  return which == service::ec2 ? "ec2" : which == service::sts ? "sts" : "servicequotas";
}

bool makes_something(std::string_view action) {
  return action == "RunInstances" || action.starts_with("Create");
}

duration timeout_of(const service_call& call) {
  // Even a dry run waits for STS, and a launch can do without its quota.
  if (call.service != service::ec2)
    return 8s;
  return yaml::has_word("RunInstances DescribeInstances DescribeImages", call.action) ? 40s : 15s;
}

/// Lives for one call, and keeps its parsed reply.
class exchange final : public cloud::dialect {
public:
  exchange(service_call call, access_key key) : call_{std::move(call)}, key_{std::move(key)} {}

  awaitable<result<std::vector<std::string>>> authorize(io::http::request& request) override {
    ALOFT_CO_LET(address, io::http::parse_url(request.url));
    header_map headers{{"host", address.authority()},
                       {"content-type", "application/x-www-form-urlencoded; charset=utf-8"}};
    if (call_.service == service::quotas) {
      headers["content-type"] = "application/x-amz-json-1.1";
      headers["x-amz-target"] = "ServiceQuotasV20190624." + call_.action;
    }
    if (!key_.id.empty())
      headers = sign({signing_name(call_.service), call_.region, headers, call_.body}, key_, os::now());
    for (auto& [name, value] : headers)
      request.headers.push_back({name, std::move(value)});
    co_return std::vector{key_.secret, key_.session_token, percent_encode(key_.session_token)};
  }

  awaitable<result<void>> before_sending() const {
    if (call_.is_still_wanted)
      ALOFT_CO_TRY(call_.is_still_wanted());
    co_return result<void>{};
  }

  cloud::reading read(const io::http::response& reply) const override {
    using enum cloud::verdict;
    if (reply.status == 200)
      return {take_success(reply.body) ? answered : foreign};
    const auto refused = classify({call_.action, reply.status, reply.body});
    if (refused.code.empty())
      return {foreign};
    if (refused.why.code == ec::unavailable && !is_throttling(refused.code))
      return {troubled, refused.why.message};
    return {is_throttling(refused.code) ? throttled : answered, refused.why.message};
  }

  answer<service_reply> outcome(result<io::http::response> reply, bool is_a_repeat) {
    if (reply && reply->status == 200)
      return std::move(success_);
    auto refused = reply ? classify({call_.action, reply->status, reply->body}) : refusal{reply.error()};
    // A sending that went unanswered may be at work still, whatever a later one was told, unless that the
    // thing exists.
    if (is_a_repeat && !refused.code.ends_with(".Duplicate"))
      refused = {{ec::outcome_unknown, refused.why.message}};
    if (refused.why.code == ec::outcome_unknown && !makes_something(call_.action))
      refused.why.code = ec::unavailable;
    // The region's other offers would meet the same silence.
    if (!reply && may_work_again(refused.why))
      refused.why.extent = reach::region;
    return std::unexpected{std::move(refused)};
  }

private:
  bool take_success(const std::string& body) const {
    if (call_.service == service::quotas) {
      success_.json = body;
      return body.starts_with('{');
    }
    success_.xml = element::parse(body).value_or(element{});
    return success_.xml.name() == call_.action + "Response";
  }

  service_call call_;
  access_key key_;
  mutable service_reply success_;
};

} // namespace

service_call call_of(service which, std::string region, const query& form) {
  return {which, std::move(region), form.action(),
          form.body(which == service::ec2 ? "2016-11-15" : "2011-06-15")};
}

transport::transport(std::shared_ptr<cloud::vendor> cloud, const std::string& scope)
    : vendor_{std::move(cloud)}, pacer_{std::make_shared<cloud::pacer>(*vendor_, scope, rate_limits())} {}

awaitable<answer<service_reply>> transport::send(service_call call, access_key key) {
  cloud::call sent{
      .purpose = call.action,
      .request = {.method = "POST",
                  .url = fmt::format("https://{}.{}.amazonaws.com{}/", signing_name(call.service),
                                     call.region, call.region.starts_with("cn-") ? ".cn" : ""),
                  .body = call.body,
                  .timeout = timeout_of(call),
                  .repeatable = !makes_something(call.action)},
      .limits = {call.action},
      .tries = call.service == service::quotas ? 1 : 4};
  const auto speech = std::make_shared<exchange>(std::move(call), std::move(key));
  sent.before_sending = [speech] { return speech->before_sending(); };
  cloud::api api{vendor_, pacer_, speech};
  // A create is repeated only here, where the doubt is kept. libcurl would do so without a word.
  for (int tried = 1;; ++tried) {
    auto reply = co_await api.send(sent);
    if (reply || reply.error().code != ec::outcome_unknown || sent.request.repeatable || tried == sent.tries)
      co_return speech->outcome(std::move(reply), tried > 1);
    co_await io::sleep_for(backoff(tried, 250ms, 8s));
  }
}

} // namespace aloft::aws
