#include "provision/aws/errors.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/yaml/shape.hpp"
#include "provision/aws/documents.hpp"
#include "provision/aws/query.hpp"

namespace aloft::aws {
namespace {

constexpr size_t longest_message = 400;

constexpr std::string_view throttling =
    "RequestLimitExceeded Throttling ThrottlingException ThrottledException EC2ThrottledException "
    "BandwidthLimitExceeded LimitExceededException SlowDown "
    "RequestThrottled RequestThrottledException TooManyRequestsException";
constexpr std::string_view bad_keys =
    "AuthFailure InvalidClientTokenId UnrecognizedClientException "
    "SignatureDoesNotMatch InvalidSignatureException ExpiredToken "
    "ExpiredTokenException RequestExpired";

struct error_class {
  /// Words.
  std::string_view codes;
  ec code;
  reach extent;
  std::string_view hint;
};

// A quota holds for one family and one way of paying, so it must not rule out the region's other offers.
constexpr error_class classes[] = {
    {"InsufficientInstanceCapacity InsufficientCapacity InsufficientHostCapacity UnfulfillableCapacity "
     "InsufficientReservedInstanceCapacity InsufficientVolumeCapacity ReservationCapacityExceeded "
     "SpotMaxPriceTooLow Unsupported",
     ec::no_capacity, reach::offer, "allow more regions or instance types, or wait with --retry-until-up"},
    {"InsufficientFreeAddressesInSubnet", ec::no_capacity, reach::offer, "add a subnet to the VPC"},
    {"VcpuLimitExceeded MaxSpotInstanceCountExceeded InstanceLimitExceeded", ec::quota_exceeded, reach::offer,
     "ask for more vCPUs in the Service Quotas console"},
    {"AddressLimitExceeded VolumeLimitExceeded MaxIOPSLimitExceeded NetworkInterfaceLimitExceeded "
     "SecurityGroupLimitExceeded PlacementGroupLimitExceeded",
     ec::quota_exceeded, reach::region, "ask for more in the Service Quotas console"},
    {"RulesPerSecurityGroupLimitExceeded", ec::too_large, reach::region, "ask for ranges of ports"},
    {"RequestExpired", ec::forbidden, reach::account,
     "renew the credentials, and check this machine's clock"},
    {bad_keys, ec::forbidden, reach::account,
     "renew the credentials; `aloftctl check aws` says which ones are read"},
    {"Blocked AccountProblem", ec::forbidden, reach::account, "see the account's notices in the AWS console"},
    // An organisation's policies often differ by region.
    {"UnauthorizedOperation AccessDenied AccessDeniedException", ec::forbidden, reach::region,
     "grant that right; docs/providers/aws.md lists all that aloft needs"},
    {"OptInRequired PendingVerification", ec::forbidden, reach::region, ""},
    {"AuthFailure.ServiceLinkedRoleCreationNotPermitted", ec::forbidden, reach::offer,
     "have an admin run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`"},
    {throttling, ec::unavailable, reach::offer, ""},
    // These pass, although they can come as HTTP 400.
    {"RequestTimeout RequestTimeoutException PriorRequestNotComplete IDPCommunicationError", ec::unavailable,
     reach::offer, ""},
    // An earlier call with this token has made something.
    {"IdempotentParameterMismatch", ec::outcome_unknown, reach::offer, ""},
    {"IncorrectInstanceState IncorrectState DependencyViolation InvalidPlacementGroup.InUse", ec::conflict,
     reach::offer, ""},
    {"OperationNotPermitted", ec::forbidden, reach::offer,
     "turn off the instance's protection in the EC2 console"},
};

error_document read_error(std::string_view body) {
  if (const auto root = element::parse(body)) {
    const auto error = root->at("Error") ? root->at("Error") : root->at("Errors/Error");
    return {error.text("Code"), error.text("Message")};
  }
  return json_error(body);
}

/// What follows the first line can be the signed request, with its session token.
std::string gist_of(std::string_view message) {
  message = trim(message);
  message = message.substr(0, std::min(message.find('\n'), message.find("Encoded authorization failure")));
  message = trim(message.substr(0, longest_message));
  return printable(message.ends_with('.') ? message.substr(0, message.size() - 1) : message);
}

} // namespace

refusal classify(const failed_reply& reply) {
  const auto [code, message] = read_error(reply.body);
  failure why{ec::failed,
              code.empty()
                  ? fmt::format("{} was answered with HTTP {}", reply.action, reply.status)
                  : fmt::format("{} failed with {}: {}", reply.action, gist_of(code), gist_of(message))};
  const auto* known = std::ranges::find_if(
      classes, [&](const error_class& one) { return !code.empty() && yaml::has_word(one.codes, code); });
  if (known != std::end(classes))
    why = {known->code, why.message, std::string{known->hint}, known->extent};
  else if (reply.status >= 500 || reply.status == 408 || reply.status == 429)
    why.code = ec::unavailable;
  return {std::move(why), code};
}

bool is_throttling(std::string_view code) {
  return !code.empty() && yaml::has_word(throttling, code);
}

bool blames_the_key(std::string_view code) {
  return !code.empty() && yaml::has_word(bad_keys, code);
}

} // namespace aloft::aws
