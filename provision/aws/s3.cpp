#include "provision/aws/s3.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/json/value.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "provision/aws/keyring.hpp"
#include "provision/aws/settings.hpp"

namespace aloft::aws {
namespace {

constexpr int federation_seconds = 12 * 3600;
constexpr int most_asks_for_a_region = 4;

bool is_passing_fault(int status) {
  return status == 429 || status == 500 || (status >= 502 && status <= 504);
}

/// A session has only the rights that both this and its identity's policies give.
std::string policy_for(const std::string& partition, const std::string& bucket, bucket_need need) {
  const auto arn = fmt::format("arn:{}:s3:::{}", partition, bucket);
  const auto allow = [](const std::vector<std::string>& actions, const std::string& resource,
                        const json_value& condition = {}) {
    return json_value::object(
        {{"Effect", "Allow"}, {"Action", actions}, {"Resource", resource}, {"Condition", condition}});
  };
  const auto where = [](const char* key, const char* pattern) {
    return json_value::object({{"StringLike", json_value::object({{key, pattern}})}});
  };
  auto statements = json_value::list(
      {allow({"s3:ListBucket", "s3:GetBucketLocation"}, arn), allow({"s3:GetObject"}, arn + "/*"),
       // For a bucket that is encrypted with a key of KMS.
       allow({"kms:Decrypt", "kms:GenerateDataKey"}, "*", where("kms:ViaService", "s3.*"))});
  if (need == bucket_need::mount_to_write) {
    statements.push(
        allow({"s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"},
              arn + "/*"));
    // Older rclones send this ACL with each object.
    statements.push(allow({"s3:PutObjectAcl"}, arn + "/*", where("s3:x-amz-acl", "private")));
  }
  return json_value::object({{"Version", "2012-10-17"}, {"Statement", statements}}).dump();
}

class s3_store final : public object_store {
public:
  explicit s3_store(const provider_context& context)
      : vendor_{std::make_shared<cloud::vendor>(context, "aws", "AWS")} {}

  std::string_view name() const override { return "s3"; }
  std::string_view cloud() const override { return vendor_->name(); }

  std::optional<store_login> login_in(const config& settings) const override {
    const auto profile = chosen_profile(settings);
    return profile.empty() ? std::nullopt : std::optional{store_login{profile}};
  }

  awaitable<result<std::string>> own_account(store_login chosen) override {
    ALOFT_CO_TRY(co_await keys().plan_for(chosen.name));
    co_return "";
  }

  awaitable<result<bucket_access>> full_access(bucket_place place) override {
    ALOFT_CO_LET(who, co_await keys().log_in(place.own_login().name));
    co_return co_await access_with(who.key, place.name, who.plan.home_region);
  }

  awaitable<result<bucket_access>> limited_access(bucket_place place, bucket_need need) override {
    ALOFT_CO_LET(who, co_await keys().log_in(place.own_login().name));
    const auto parts = split(who.arn, ':');
    const auto policy = policy_for(std::string{parts.size() > 1 ? parts[1] : "aws"}, place.name, need);
    ALOFT_CO_LET(key, co_await keys().limited_key(who, policy));
    co_return co_await access_with(key, place.name, who.plan.home_region);
  }

  awaitable<result<bucket_access>> public_access(bucket_place place) override {
    return access_with({}, place.name, "us-east-1");
  }

private:
  keyring& keys() { return keys_ ? *keys_ : keys_.emplace(vendor_); }

  /// S3 tells anyone. A bucket that does not exist yet will be in `home`.
  awaitable<result<std::string>> region_of(std::string bucket, std::string home) {
    ALOFT_CO_LET(url, co_await vendor_->locate(fmt::format("https://s3.{}.amazonaws.com{}/{}", home,
                                                           home.starts_with("cn-") ? ".cn" : "", bucket)));
    const io::http::request request{.method = "HEAD", .url = std::move(url), .timeout = 10s};
    for (int tried = 1;; ++tried) {
      const auto reply = co_await vendor_->http().send(request);
      if (!reply)
        co_return fail(ec::unavailable, "S3 does not answer: " + reply.error().message);
      if (const auto region = reply->header("x-amz-bucket-region").value_or(""); is_region_name(region))
        co_return std::string{region};
      if (!is_passing_fault(reply->status))
        co_return home;
      if (tried == most_asks_for_a_region)
        co_return fail(ec::unavailable, fmt::format("S3 does not say in which region {} is (HTTP {})",
                                                    quote(bucket), reply->status));
      co_await io::sleep_for(backoff(tried, 250ms, 4s));
    }
  }

  awaitable<result<bucket_access>> access_with(access_key key, std::string bucket, std::string home) {
    ALOFT_CO_LET(region, co_await region_of(std::move(bucket), std::move(home)));
    ALOFT_CO_LET(settings, co_await vendor_->settings());
    bucket_access access{{{"type", "s3"}, {"provider", "AWS"}, {"region", region}}, key.expires_at};
    if (region != "us-east-1")
      access.remote["location_constraint"] = region;
    if (const auto endpoint = settings->endpoints.find(vendor_->name());
        endpoint != settings->endpoints.end()) {
      access.remote["provider"] = "Other";
      access.remote["endpoint"] = endpoint->second;
    }
    if (!key.id.empty())
      access.remote.insert({{"access_key_id", key.id}, {"secret_access_key", key.secret}});
    if (!key.session_token.empty())
      access.remote["session_token"] = key.session_token;
    co_return access;
  }

  std::shared_ptr<cloud::vendor> vendor_;
  std::optional<keyring> keys_;
};

/// Of a session, whose own ARN is `arn:aws:sts::ACCOUNT:assumed-role/ROLE/SESSION`.
std::string role_of(const login& who) {
  const auto parts = split(who.arn, '/');
  auto prefix = std::string{parts[0]};
  replace_all(prefix, ":sts:", ":iam:");
  replace_all(prefix, ":assumed-role", ":role");
  return fmt::format("{}/{}", prefix, parts.size() > 1 ? parts[1] : "");
}

result<access_key> unless_refused(result<access_key> key, std::string hint) {
  if (key || may_work_again(key.error()))
    return key;
  return fail(ec::unsupported, "STS gives no key that is limited to it: " + key.error().message,
              std::move(hint));
}

} // namespace

awaitable<result<access_key>> keyring::limited_key(login who, std::string policy) {
  auto& plan = who.plan;
  const auto region = plan.home_region;
  const auto limited = [&](const char* action) -> query { return query{action}.set("Policy", policy); };
  const auto* identity = std::get_if<web_identity>(&plan.first_key);
  if (!plan.roles.empty()) {
    const auto last = plan.roles.back();
    plan.roles.pop_back();
    ALOFT_CO_LET(source, co_await fetch(plan));
    co_return unless_refused(co_await assume(limited("AssumeRole"), last, region, source.key), "");
  }
  if (identity != nullptr) {
    ALOFT_CO_LET(token, os::read_file(os::expand_home(identity->token_file), size_t{1} << 20));
    auto call = limited("AssumeRoleWithWebIdentity").set("WebIdentityToken", trim(token));
    auto key = co_await assume(std::move(call), identity->role, region, {});
    if (!key && key.error().message.contains(trim(token).substr(0, 16)))
      key.error().message = "STS refused the token";
    co_return unless_refused(std::move(key), "");
  }
  if (!who.key.session_token.empty()) {
    const role own{role_of(who)};
    co_return unless_refused(co_await assume(limited("AssumeRole"), own, region, who.key),
                             "use a profile with a role_arn, or let the role assume itself");
  }
  const auto call =
      limited("GetFederationToken").set("Name", "aloft").set("DurationSeconds", federation_seconds);
  const auto reply = co_await sts_.send(call_of(service::sts, region, call), who.key);
  if (!reply)
    co_return unless_refused(fail(reply.error().why), "allow the user sts:GetFederationToken");
  const auto given = reply->xml.at("GetFederationTokenResult/Credentials");
  access_key key{given.text("AccessKeyId"), given.text("SecretAccessKey"), given.text("SessionToken"),
                 parse_rfc3339(given.text("Expiration"))};
  if (key.id.empty() || !key.expires_at)
    co_return fail(ec::unavailable, "GetFederationToken gave no key");
  co_return key;
}

std::unique_ptr<object_store> make_store(const provider_context& context) {
  return std::make_unique<s3_store>(context);
}

} // namespace aloft::aws
