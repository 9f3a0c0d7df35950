#include "provision/gcp/gcs.hpp"

#include <fmt/core.h>

#include "os/system.hpp"
#include "provision/cloud/credential_files.hpp"
#include "provision/cloud/just.hpp"
#include "provision/gcp/errors.hpp"
#include "provision/gcp/project.hpp"

namespace aloft::gcp {
namespace {

constexpr auto token_type = "urn:ietf:params:oauth:token-type:access_token";
/// A new token lasts an hour. Google says how long only for a service account's.
constexpr int usual_life_seconds = 3300;

std::optional<cloud::complaint> exchange_complaint(int status, const json_value& body) {
  return cloud::complaint_at(status, body, {"error"}, {"error_description", "error.message"});
}

/// A Credential Access Boundary: the token has only the rights that both this and its source have.
std::string boundary_for(const std::string& bucket, bucket_need need) {
  const auto* role = need == bucket_need::mount_to_write ? "inRole:roles/storage.objectUser"
                                                         : "inRole:roles/storage.objectViewer";
  const auto rule =
      json_value::object({{"availableResource", "//storage.googleapis.com/projects/_/buckets/" + bucket},
                          {"availablePermissions", json_value::list({role})}});
  const auto boundary = json_value::object({{"accessBoundaryRules", json_value::list({rule})}});
  return json_value::object({{"accessBoundary", boundary}}).dump();
}

class gcs_store final : public object_store {
public:
  explicit gcs_store(const provider_context& context)
      : vendor_{std::make_shared<cloud::vendor>(context, "gcp", std::string{display_name})} {}

  std::string_view name() const override { return "gcs"; }
  std::string_view cloud() const override { return vendor_->name(); }

  std::optional<store_login> login_in(const config& settings) const override {
    const auto chosen = login_of_workspace(settings);
    return chosen == store_login{} ? std::nullopt : std::optional{chosen};
  }

  awaitable<result<std::string>> own_account(store_login login) override {
    ALOFT_CO_TRY(co_await current_credentials(std::move(login)));
    co_return "";
  }

  awaitable<result<bucket_access>> full_access(bucket_place place) override {
    ALOFT_CO_LET(keys, co_await current_credentials(place.own_login()));
    ALOFT_CO_LET(token, co_await new_token(keys));
    ALOFT_CO_LET(access, co_await access_with(token, usual_life_seconds));
    access.remote["project_number"] = keys.project;
    co_return access;
  }

  awaitable<result<bucket_access>> limited_access(bucket_place place, bucket_need need) override {
    ALOFT_CO_LET(keys, co_await current_credentials(place.own_login()));
    ALOFT_CO_LET(source, co_await new_token(keys));
    auto call = cloud::json_call("limit a token to a bucket", "POST", "https://sts.googleapis.com/v1/token");
    call.request.body = cloud::form_text({{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                                          {"subject_token_type", token_type},
                                          {"requested_token_type", token_type},
                                          {"subject_token", source},
                                          {"options", boundary_for(place.name, need)}});
    call.request.headers.push_back({"Content-Type", "application/x-www-form-urlencoded"});
    cloud::json_api server{vendor_,
                           std::make_shared<cloud::pacer>(*vendor_, "exchanges", cloud::rate_limits{}),
                           {exchange_complaint, {}, how_to_sign_in},
                           [&](io::http::request& /*call*/) { return cloud::just(std::vector{source}); }};
    const auto reply = co_await server.send(std::move(call));
    if (!reply)
      co_return fail(may_work_again(reply.error()) ? ec::unavailable : ec::forbidden, reply.error().message);
    const auto& token = (*reply)["access_token"].text();
    if (!cloud::fits_a_header(token))
      co_return fail(ec::unavailable, "GCP gave no token for the bucket");
    co_return co_await access_with(token, (*reply)["expires_in"].integer().value_or(usual_life_seconds));
  }

  awaitable<result<bucket_access>> public_access(bucket_place /*place*/) override {
    return access_with("", 0);
  }

private:
  awaitable<result<credentials>> current_credentials(store_login login) const {
    co_return co_await vendor_->context().loop.offload([&] { return read_credentials(login); });
  }

  /// A limited token ends with its source, so that is never one from memory.
  awaitable<result<std::string>> new_token(credentials keys) const {
    cloud::access_tokens tokens{vendor_, how_to_sign_in};
    co_return co_await tokens.get("", [&] { return token_request_of(keys); });
  }

  /// rclone looks for a new token in its config when the old one has expired.
  awaitable<result<bucket_access>> access_with(std::string token, int life_seconds) const {
    ALOFT_CO_LET(settings, co_await vendor_->settings());
    bucket_access access{{{"type", "google cloud storage"}, {"bucket_policy_only", "true"}}};
    if (settings->endpoints.contains(vendor_->name())) {
      ALOFT_CO_LET(endpoint, co_await vendor_->locate("https://storage.googleapis.com/storage/v1/"));
      access.remote["endpoint"] = endpoint;
    }
    if (token.empty()) {
      access.remote["anonymous"] = "true";
      co_return access;
    }
    access.expires_at = os::now() + std::chrono::seconds{life_seconds};
    access.remote["token"] =
        json_value::object(
            {{"access_token", token}, {"token_type", "Bearer"}, {"expiry", to_rfc3339(*access.expires_at)}})
            .dump();
    co_return access;
  }

  std::shared_ptr<cloud::vendor> vendor_;
};

} // namespace

std::unique_ptr<object_store> make_store(const provider_context& context) {
  return std::make_unique<gcs_store>(context);
}

} // namespace aloft::gcp
