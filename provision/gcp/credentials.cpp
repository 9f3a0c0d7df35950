#include "provision/gcp/credentials.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/system.hpp"
#include "provision/cloud/credential_files.hpp"
#include "provision/gcp/errors.hpp"
#include "provision/gcp/names.hpp"

namespace aloft::gcp {
namespace {

std::string gcloud_folder() {
  return os::variable_or("CLOUDSDK_CONFIG", "~/.config/gcloud");
}

std::string gcloud_file(const std::string& name) {
  return cloud::read_credential_file(gcloud_folder() + '/' + name).value_or(std::nullopt).value_or("");
}

std::string gcloud_project() {
  const auto active =
      os::variable_or("CLOUDSDK_ACTIVE_CONFIG_NAME", std::string{trim(gcloud_file("active_config"))});
  const auto text = gcloud_file("configurations/config_" + (active.empty() ? "default" : active));
  return os::variable_or("CLOUDSDK_CORE_PROJECT", cloud::setting_in(text, "core", "project").value_or(""));
}

std::string project_for(const json_value& fields) {
  if (auto named = os::variable_or("GOOGLE_CLOUD_PROJECT", fields["project_id"].text()); !named.empty())
    return named;
  const auto chosen = gcloud_project();
  return chosen.empty() ? fields["quota_project_id"].text() : chosen;
}

std::unexpected<failure> unfit(const credentials& found, std::string_view why) {
  return fail({ec::forbidden, fmt::format("{} {}", printable(found.path), why), std::string{how_to_sign_in},
               reach::account});
}

result<void> check_fields(const credentials& found) {
  if (!found.is_service_account() && found.fields["type"].text() != "authorized_user")
    return unfit(found, "is neither a service account's key nor a user's credentials");
  const auto needed =
      found.is_service_account() ? "client_email private_key" : "client_id client_secret refresh_token";
  for (const auto key : split(needed, ' '))
    if (found.fields[key].text().empty())
      return unfit(found, fmt::format("has no {}", key));
  if (const auto& payer = found.fields["quota_project_id"].text(); !payer.empty() && !is_plain_name(payer))
    return unfit(found, "has a quota_project_id that no project can have");
  return {};
}

} // namespace

std::string credentials::holder() const {
  return is_service_account() ? "the service account " + printable(fields["client_email"].text())
                              : "a user's account";
}

store_login login_of_workspace(const config& settings) {
  const auto section = json_value::parse(settings.section("gcp")).value_or(json_value{});
  return {section["credentials_file_path"].text(), section["project_id"].text()};
}

result<credentials> read_credentials(const store_login& chosen) {
  const bool is_usual = chosen.name.empty();
  credentials found{is_usual ? os::variable_or("GOOGLE_APPLICATION_CREDENTIALS",
                                               gcloud_folder() + "/application_default_credentials.json")
                             : chosen.name};
  ALOFT_LET(text, cloud::read_credential_file(found.path));
  if (!text && !is_usual)
    return fail({ec::forbidden, "there is no " + printable(found.path),
                 "mend the workspace's gcp.credentials_file_path", reach::account});
  if (!text)
    return fail(ec::not_found, "there is no " + printable(found.path), std::string{how_to_sign_in});
  // The parser's complaint might quote the key.
  found.fields = json_value::parse(*text).value_or(json_value{});
  ALOFT_TRY(check_fields(found));
  // The daemon's environment says nothing of a workspace's key.
  found.project = !chosen.project.empty() ? chosen.project
                  : is_usual              ? project_for(found.fields)
                                          : found.fields["project_id"].text();
  return found;
}

} // namespace aloft::gcp
