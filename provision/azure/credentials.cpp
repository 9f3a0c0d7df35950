#include "provision/azure/credentials.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/system.hpp"
#include "provision/cloud/credential_files.hpp"

namespace aloft::azure {
namespace {

constexpr auto profile_file = "azureProfile.json";
constexpr auto principals_file = "service_principal_entries.json";

std::unexpected<failure> unusable(std::string message, std::string hint = remedy) {
  return fail({ec::forbidden, std::move(message), std::move(hint), reach::account});
}

std::string cli_path(std::string_view file) {
  return fmt::format("{}/{}", os::environment_variable("AZURE_CONFIG_DIR").value_or("~/.azure"), file);
}

/// Null if there is no such file.
result<json_value> read_cli_file(std::string_view file) {
  ALOFT_LET(text, cloud::read_credential_file(cli_path(file)));
  auto tree = text ? json_value::parse(*text) : json_value{};
  if (!tree)
    return unusable(printable(cli_path(file)) + " is not JSON");
  return tree;
}

/// The CLI's entry for that subscription, or its default one. Null if it has none.
result<json_value> profile_entry(const std::string& subscription) {
  ALOFT_LET(profile, read_cli_file(profile_file));
  for (const auto& entry : profile["subscriptions"].items())
    if (subscription.empty() ? entry["isDefault"].is_true()
                             : equals_ignoring_case(entry["id"].text(), subscription))
      return entry;
  return json_value{};
}

result<login> from_environment(std::string subscription) {
  login found{to_lower(subscription), os::variable_or("AZURE_TENANT_ID"), os::variable_or("AZURE_CLIENT_ID"),
              os::variable_or("AZURE_CLIENT_SECRET"), "the daemon's environment"};
  for (const auto& [value, name] :
       {std::pair{&found.tenant, "AZURE_TENANT_ID"}, std::pair{&found.principal, "AZURE_CLIENT_ID"},
        std::pair{&found.subscription, "AZURE_SUBSCRIPTION_ID"}})
    if (value->empty())
      return unusable(fmt::format("AZURE_CLIENT_SECRET is set, but {} is not", name),
                      "export it, and run `aloftctl daemon stop`");
  return found;
}

result<login> from_cli(const json_value& entry) {
  login found{.subscription = to_lower(entry["id"].text()),
              .tenant = entry["tenantId"].text(),
              .principal = entry.at("user.name").text(),
              .source = "the az CLI"};
  if (const auto& place = entry["environmentName"].text(); !place.empty() && place != "AzureCloud")
    return unusable(fmt::format("the az CLI is logged in to {}, and aloft knows only Azure's public cloud",
                                quote(place)));
  // The CLI would ask the instance metadata service, and so lend the rights of the daemon's machine.
  if (found.principal == "systemAssignedIdentity" || found.principal == "userAssignedIdentity")
    return unusable("the az CLI is logged in as a managed identity, which aloft does not use");
  if (entry.at("user.type").text() != "servicePrincipal")
    return found;
  ALOFT_LET(principals, read_cli_file(principals_file));
  for (const auto& one : principals.items())
    // An entry has the tenant as it was typed, which may be a domain.
    if (one["client_id"].text() == found.principal &&
        (found.secret.empty() || one["tenant"].text() == found.tenant))
      found.secret = one["client_secret"].text();
  if (!found.secret.empty())
    found.source = printable(cli_path(principals_file));
  return found;
}

result<login> choose_login(const std::string& bound_to) {
  const bool has_principal = !os::variable_or("AZURE_CLIENT_SECRET").empty();
  auto usual = os::variable_or("AZURE_SUBSCRIPTION_ID");
  if (usual.empty()) {
    ALOFT_LET(entry, profile_entry(""));
    usual = entry["id"].text();
  }
  const auto& wanted = bound_to.empty() ? usual : bound_to;
  if (has_principal && equals_ignoring_case(wanted, usual))
    return from_environment(wanted);
  ALOFT_LET(entry, profile_entry(wanted));
  if (!wanted.empty() && !entry.is_null())
    return from_cli(entry);
  if (bound_to.empty())
    return fail(
        ec::not_found,
        fmt::format("there is no AZURE_CLIENT_SECRET, and no login{} in {}",
                    usual.empty() ? "" : " for AZURE_SUBSCRIPTION_ID", printable(cli_path(profile_file))),
        remedy);
  return unusable(fmt::format("no Azure account that is logged in has the subscription {}", bound_to),
                  "log in to it again with `az login`; its machines are left as they are");
}

} // namespace

result<login> find_login(const std::string& subscription) {
  ALOFT_LET(found, choose_login(subscription));
  // It goes into URLs, file names and the CLI's arguments.
  if (found.subscription.starts_with('-') ||
      !std::ranges::all_of(found.subscription, [](char c) { return is_letter_or_digit(c) || c == '-'; }))
    return unusable(fmt::format("the subscription in {} is not an id", found.source),
                    "`az account show --query id` prints it");
  return found;
}

} // namespace aloft::azure
