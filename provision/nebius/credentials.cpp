#include "provision/nebius/credentials.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/system.hpp"
#include "provision/cloud/credential_files.hpp"
#include "provision/cloud/signing.hpp"

namespace aloft::nebius {
namespace {

constexpr auto token_variable = "NEBIUS_IAM_TOKEN";
constexpr auto token_file = "~/.nebius/NEBIUS_IAM_TOKEN.txt";
constexpr auto usual_key_file = "~/.nebius/credentials.json";
constexpr auto tenant_file = "~/.nebius/NEBIUS_TENANT_ID.txt";
constexpr auto cli_file = "~/.nebius/config.yaml";
/// The one that Nebius's SDKs send.
constexpr auto audience = "token-service.iam.new.nebiuscloud.net";
constexpr std::int64_t assertion_life_seconds = 300;

std::unexpected<failure> unusable(std::string why) {
  return fail({ec::forbidden, std::move(why), std::string{remedy}, reach::account});
}

result<credentials> ready_token(std::string_view text, const std::string& place) {
  if (!cloud::fits_a_header(trim(text)))
    return unusable(fmt::format("the token in {} is not one word", place));
  return credentials{.source = "the token in " + place, .token = std::string{trim(text)}};
}

result<credentials> key_of(std::string service_account_id, std::string key_id, std::string private_key,
                           const std::string& place) {
  if (service_account_id.empty() || key_id.empty() || private_key.empty())
    return unusable(place + " lacks a service account's id, its key's id or the private key");
  return credentials{.source = "the key in " + place,
                     .service_account_id = std::move(service_account_id),
                     .key_id = std::move(key_id),
                     .private_key = std::move(private_key)};
}

result<credentials> generated_key(std::string_view text, const std::string& place) {
  const auto file = json_value::parse(text).value_or(json_value{});
  const auto& subject = file["subject-credentials"];
  return key_of(subject["sub"].text(), subject["kid"].text(), subject["private-key"].text(), place);
}

result<std::string> file_of_profile(const std::string& path) {
  ALOFT_LET(text, cloud::read_credential_file(path));
  if (!text)
    return unusable(fmt::format("{} names {}, which does not exist", cli_file, quote(path)));
  return std::move(*text);
}

result<credentials> from_profile(const json_value& profile) {
  for (const auto& [key, read] : {std::pair{"token-file", &ready_token},
                                  std::pair{"service-account-credentials-file-path", &generated_key}}) {
    if (const auto& path = profile[key].text(); !path.empty()) {
      ALOFT_LET(text, file_of_profile(path));
      return read(text, printable(path));
    }
  }
  if (profile["auth-type"].text() != "service account")
    return fail(ec::not_found,
                fmt::format("there is no {}, and {} has no service account's profile in use", usual_key_file,
                            cli_file),
                std::string{remedy});
  auto private_key = profile["private-key"].text();
  if (const auto& path = profile["private-key-file-path"].text(); !path.empty()) {
    ALOFT_LET(text, file_of_profile(path));
    private_key = std::move(text);
  }
  return key_of(profile["service-account-id"].text(), profile["public-key-id"].text(), std::move(private_key),
                cli_file);
}

result<credentials> from_cli() {
  ALOFT_LET(text, cloud::read_credential_file(cli_file));
  if (!text)
    return fail(ec::not_found, fmt::format("there is no {}", usual_key_file), std::string{remedy});
  const auto file = cloud::yaml_tree(cli_file, *text);
  if (!file)
    return unusable(fmt::format("{} is not valid YAML", cli_file));
  const auto& profiles = (*file)["profiles"];
  auto name = os::environment_variable("NEBIUS_PROFILE").value_or((*file)["default"].text());
  if (name.empty() && profiles.members().size() == 1)
    name = profiles.members().front().key;
  ALOFT_LET(found, from_profile(profiles[name]));
  found.tenant_id = profiles[name]["tenant-id"].text();
  return std::move(found);
}

result<credentials> first_found() {
  if (const auto token = os::environment_variable(token_variable))
    return ready_token(*token, token_variable);
  for (const auto& [path, read] :
       {std::pair{token_file, &ready_token}, std::pair{usual_key_file, &generated_key}}) {
    ALOFT_LET(text, cloud::read_credential_file(path));
    if (text)
      return read(*text, path);
  }
  return from_cli();
}

} // namespace

std::string credentials::fingerprint() const {
  return cloud::sha256(join({token, service_account_id, key_id, private_key}, "\n"));
}

result<std::string> credentials::assertion(timestamp time) const {
  const std::int64_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  auto signed_text = cloud::signed_jwt(json_value::object({{"iss", service_account_id},
                                                           {"sub", service_account_id},
                                                           {"aud", audience},
                                                           {"iat", seconds},
                                                           {"exp", seconds + assertion_life_seconds}}),
                                       key_id, private_key);
  if (!signed_text)
    return unusable(fmt::format("cannot sign with {}: {}", source, signed_text.error().message));
  return signed_text;
}

result<credentials> load_credentials() {
  ALOFT_LET(found, first_found());
  ALOFT_LET(tenant, cloud::read_credential_file(tenant_file));
  if (tenant && found.tenant_id.empty())
    found.tenant_id = trim(*tenant);
  return std::move(found);
}

result<credentials> load_credentials(const std::string& path) {
  ALOFT_LET(text, cloud::read_credential_file(path));
  if (!text)
    return fail({ec::forbidden, fmt::format("there is no {}", quote(path)),
                 "mend the workspace's nebius.credentials_file_path", reach::account});
  return generated_key(*text, printable(path));
}

} // namespace aloft::nebius
