#include "provision/vsphere/faults.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "provision/cloud/excerpt.hpp"
#include "provision/cloud/refusals.hpp"
#include "provision/vsphere/credentials.hpp"

namespace aloft::vsphere {
namespace {

using enum cloud::meaning;

/// A fault names only its own type, so the subtypes that a clone or a power-on can meet are listed too. Those
/// of `InvalidState` are not: they last until somebody acts, and a launch should move on.
constexpr cloud::refusal_rule rules[] = {
    {no_capacity, 0, "InsufficientResourcesFault"},
    {no_capacity, 0, "InsufficientCpuResourcesFault"},
    {no_capacity, 0, "InsufficientMemoryResourcesFault"},
    {no_capacity, 0, "InsufficientGraphicsResourcesFault"},
    {no_capacity, 0, "InsufficientFailoverResourcesFault"},
    {no_capacity, 0, "InsufficientHostCapacityFault"},
    {no_capacity, 0, "InsufficientHostCpuCapacityFault"},
    {no_capacity, 0, "InsufficientHostMemoryCapacityFault"},
    {no_capacity, 0, "InsufficientStorageSpace"},
    {no_capacity, 0, "InsufficientPerCpuCapacity"},
    {no_capacity, 0, "InsufficientNetworkCapacity"},
    {no_capacity, 0, "InsufficientNetworkResourcePoolCapacity"},
    {no_capacity, 0, "InsufficientStandbyResource"},
    {no_capacity, 0, "InsufficientStandbyCpuResource"},
    {no_capacity, 0, "InsufficientStandbyMemoryResource"},
    {no_capacity, 0, "InsufficientVFlashResourcesFault"},
    {no_capacity, 0, "InsufficientAgentVmsDeployed"},
    {no_capacity, 0, "NumVirtualCpusExceedsLimit"},
    {no_capacity, 0, "NoDiskSpace"},
    {no_capacity, 0, "NoCompatibleHost"},
    {no_capacity, 0, "NoCompatibleHostWithAccessToDevice"},
    // A GPU that another machine has taken has no fault of its own.
    {no_capacity, 0, "GenericVmConfigFault", "DevicePowerOn"},
    {over_quota, 0, "NotEnoughLicenses"},
    {over_quota, 0, "VmLimitLicense"},
    {over_quota, 0, "VramLimitLicense"},
    {over_quota, 0, "LicenseExpired"},
    {over_quota, 0, "ExpiredFeatureLicense"},
    {over_quota, 0, "ExpiredEditionLicense"},
    {over_quota, 0, "ExpiredAddonLicense"},
    {over_quota, 0, "InvalidEditionLicense"},
    {over_quota, 0, "LicenseRestricted"},
    {over_quota, 0, "LicenseSourceUnavailable"},
    {over_quota, 0, "NoLicenseServerConfigured"},
    {bad_credentials, 0, "InvalidLogin"},
    {bad_credentials, 0, "PasswordExpired"},
    {bad_credentials, 0, "NotAuthenticated"},
    {bad_credentials, 0, "NoPermission"},
    {absent, 0, "ManagedObjectNotFound"},
    {conflict, 0, "DuplicateName"},
    {conflict, 0, "InvalidPowerState"},
    {conflict, 0, "ToolsUnavailable"},
    {not_yet, 0, "TaskInProgress"},
    {not_yet, 0, "VAppTaskInProgress"},
    {not_yet, 0, "ConcurrentAccess"},
    {not_yet, 0, "InvalidState"},
    {troubled, 0, "HostCommunication"},
    {troubled, 0, "HostNotConnected"},
    {troubled, 0, "HostNotReachable"},
    {troubled, 0, "SystemError"},
    {invalid, 0, "InvalidArgument"},
    {invalid, 0, "InvalidDeviceSpec"},
};

constexpr cloud::refusals wording{.rules = rules, .remedy = credential_remedy};

cloud::meaning meaning_of(const fault& said) {
  return wording.meaning_of({0, said.type, said.message});
}

/// One that means nothing to us may have a cause that does. Only a lack of room or of licences is taken from
/// there, since what a cause misses or finds taken need not be the machine.
fault fault_from(const element& detail, const std::string& message) {
  fault said{detail.type, message, detail["privilegeId"].text};
  if (meaning_of(said) != unknown)
    return said;
  for (const auto* next = &detail["faultCause"]; *next; next = &(*next)["fault"]["faultCause"]) {
    fault cause{(*next)["fault"].type, fmt::format("{} {}", message, (*next)["localizedMessage"].text)};
    if (const auto means = meaning_of(cause); means == no_capacity || means == over_quota)
      return cause;
  }
  return said;
}

} // namespace

fault fault_of_call(const element& refusal) {
  const auto& details = refusal["detail"].children;
  auto said = fault_from(details.empty() ? element{} : details.front(), refusal["faultstring"].text);
  if (said.type.empty() && !details.empty() && details.front().name.ends_with("Fault"))
    said.type = details.front().name.substr(0, details.front().name.rfind("Fault"));
  return said;
}

fault fault_within(const element& localized) {
  return fault_from(localized["fault"], localized["localizedMessage"].text);
}

bool lacks_session(const element& response) {
  constexpr std::string_view no_session = "NotAuthenticated";
  if (response.name == "Fault")
    return fault_of_call(response).type == no_session;
  return std::ranges::any_of(response["returnval"].all("objects"), [&](const element* object) {
    return fault_within((*object)["missingSet"]["fault"]).type == no_session;
  });
}

failure failure_of(const fault& said, std::string_view purpose) {
  auto why = wording.failure_of({0, said.type.empty() ? "a fault of no type" : said.type, said.message},
                                "vSphere", purpose);
  if (said.type == "NoPermission")
    why.hint = fmt::format("give the user the privilege {}",
                           said.privilege.empty() ? "for that" : cloud::excerpt(said.privilege));
  if (why.code == ec::quota_exceeded)
    why.hint = "check the vCenter's licences";
  return why;
}

} // namespace aloft::vsphere
