#include "provision/azure/blobs.hpp"

#include <array>
#include <ctime>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "os/system.hpp"
#include "provision/azure/blob_signatures.hpp"
#include "provision/azure/client.hpp"

namespace aloft::azure {
namespace {

constexpr auto storage_version = "2023-05-01";
constexpr duration signature_life = 12h;
constexpr duration key_memory = 1min;
/// A new policy takes up to 30 s to count.
constexpr duration policy_patience = 40s;

std::string http_date() {
  const std::time_t now = os::now().time_since_epoch() / 1s;
  std::tm parts{};
  std::array<char, 40> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%a, %d %b %Y %H:%M:%S GMT", ::gmtime_r(&now, &parts))};
}

bucket_access access_at(std::string url, std::optional<timestamp> end) {
  return {{{"type", "azureblob"}, {"sas_url", std::move(url)}}, end};
}

class blob_store final : public object_store {
public:
  explicit blob_store(const provider_context& context)
      : vendor_{std::make_shared<cloud::vendor>(context, "azure", "Azure")},
        logins_{std::make_shared<keyring>(vendor_)} {}

  std::string_view name() const override { return "azure"; }
  std::string_view cloud() const override { return vendor_->name(); }

  awaitable<result<std::string>> own_account(store_login /*login*/) override {
    ALOFT_CO_LET(settings, co_await vendor_->settings());
    const auto section = json_value::parse(settings->section(vendor_->name())).value_or(json_value{});
    if (const auto& set = section["storage_account"].text(); !set.empty())
      co_return set;
    if (const auto set = os::variable_or("AZURE_STORAGE_ACCOUNT"); !set.empty())
      co_return set;
    co_return fail(ec::not_found, "no storage account of Azure is named",
                   "make one, and name it in azure.storage_account of the daemon's config.yaml");
  }

  awaitable<result<bucket_access>> full_access(bucket_place place) override {
    ALOFT_CO_LET(key, co_await keys_.get(place.account, fetch_key(place.account)));
    ALOFT_CO_LET(base, co_await address_of(place.account));
    const auto end = os::now() + signature_life;
    co_return access_at(fmt::format("{}?{}", base, account_signature(key, end)), end);
  }

  /// rclone never reads a signature again. So a mount's has no end of its own, but that of a policy of the
  /// container, which each renewal moves.
  awaitable<result<bucket_access>> limited_access(bucket_place place, bucket_need need) override {
    ALOFT_CO_LET(key, co_await keys_.get(place.account, fetch_key(place.account)));
    ALOFT_CO_LET(base, co_await address_of(place.account));
    const auto url = fmt::format("{}/{}", base, place.name);
    const auto end = os::now() + signature_life;
    if (need == bucket_need::download)
      co_return access_at(url + '?' + container_signature(key, place.name, "rl", end, ""), end);
    const bool writes = need == bucket_need::mount_to_write;
    const auto policy = fmt::format("aloft-{}-{}", vendor_->context().owner, writes ? "write" : "read");
    const auto signed_url =
        url + '?' + container_signature(key, place.name, writes ? "racwdl" : "rl", std::nullopt, policy);
    ALOFT_CO_TRY(co_await extend(key, url, policy, end));
    for (const auto deadline = os::now() + policy_patience; os::now() < deadline;) {
      io::http::request probe{.url = signed_url + "&restype=container&comp=list&maxresults=1"};
      if (const auto reply = co_await vendor_->http().send(std::move(probe)); !reply || reply->status != 403)
        break;
      co_await io::sleep_for(1s);
    }
    co_return access_at(signed_url, end);
  }

  awaitable<result<bucket_access>> public_access(bucket_place place) override {
    ALOFT_CO_LET(base, co_await address_of(place.account));
    co_return access_at(fmt::format("{}/{}", base, place.name), std::nullopt);
  }

private:
  /// An emulator has its accounts in the path.
  awaitable<result<std::string>> address_of(std::string account) {
    const auto own = fmt::format("https://{}.blob.core.windows.net/", account);
    ALOFT_CO_LET(located, co_await vendor_->locate(own));
    co_return located == own ? own.substr(0, own.size() - 1) : located + account;
  }

  awaitable<result<account_key>> fetch_key(std::string account) {
    auto text =
        os::variable_or("AZURE_STORAGE_ACCOUNT") == account ? os::variable_or("AZURE_STORAGE_KEY") : "";
    if (text.empty()) {
      ALOFT_CO_LET(listed, co_await ask_for_key(account));
      text = std::move(listed);
    }
    auto bytes = from_base64(text).value_or("");
    if (bytes.empty())
      co_return fail(ec::forbidden, fmt::format("the key of the storage account {} is malformed", account));
    co_return account_key{std::move(account), std::move(bytes)};
  }

  awaitable<result<std::string>> ask_for_key(std::string account) {
    ALOFT_CO_LET(who, co_await logins_->login_for(""));
    client manager{vendor_, logins_, who.subscription};
    const auto path =
        fmt::format("/subscriptions/{}/providers/Microsoft.Storage/storageAccounts", who.subscription);
    ALOFT_CO_LET(accounts,
                 co_await manager.list({"list the storage accounts", "GET", path, storage_version}));
    for (const auto& one : accounts) {
      if (one["name"].text() != account || !one["id"].text().starts_with("/subscriptions/"))
        continue;
      ALOFT_CO_LET(reply, co_await manager.send({"read the key of a storage account", "POST",
                                                 one["id"].text() + "/listKeys", storage_version}));
      co_return reply.body.at("keys.0.value").text();
    }
    co_return fail(
        ec::not_found,
        fmt::format("the subscription {} has no storage account {}", who.subscription, account),
        "give the daemon AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY, or log in to its subscription");
  }

  awaitable<result<io::http::response>> call_acl(account_key key, std::string url,
                                                 std::map<std::string, std::string> headers,
                                                 std::string body) {
    ALOFT_CO_LET(parts, io::http::parse_url(url));
    headers["x-ms-date"] = http_date();
    headers["x-ms-version"] = blob_version;
    io::http::request request{.method = body.empty() ? "GET" : "PUT",
                              .url = url + "?restype=container&comp=acl"};
    request.headers.push_back(
        {"Authorization", acl_authorization(key, request.method, parts.target, headers, body)});
    for (const auto& [header, value] : headers)
      request.headers.push_back({header, value});
    if (!body.empty())
      request.headers.push_back({"Content-Type", "application/xml"});
    request.body = std::move(body);
    auto reply = co_await vendor_->http().send(std::move(request));
    if (!reply)
      co_return fail(ec::unavailable, "Azure Storage does not answer: " + reply.error().message);
    if (reply->status != 200)
      co_return fail(reply->status >= 500 || reply->status == 429 ? ec::unavailable : ec::forbidden,
                     fmt::format("cannot set an access policy on {}: HTTP {} {}", url, reply->status,
                                 printable(reply->header("x-ms-error-code").value_or(""))),
                     "a mount takes one of a container's five, and an account that allows shared keys");
    co_return reply;
  }

  /// The call replaces all policies, and whether the container is public, so it repeats those.
  awaitable<result<void>> extend(account_key key, std::string url, std::string policy, timestamp end) {
    const auto line = changing_;
    const auto turn = co_await line->acquire();
    ALOFT_CO_LET(present, co_await call_acl(key, url, {}, ""));
    const auto wanted = with_policy(present.body, policy, end);
    if (!wanted)
      co_return fail(ec::unavailable, "Azure Storage did not list the access policies of " + url);
    std::map<std::string, std::string> headers;
    if (const auto level = present.header("x-ms-blob-public-access"))
      headers["x-ms-blob-public-access"] = *level;
    ALOFT_CO_TRY(co_await call_acl(key, url, headers, *wanted));
    co_return result<void>{};
  }

  std::shared_ptr<cloud::vendor> vendor_;
  std::shared_ptr<keyring> logins_;
  cloud::remembered<std::string, account_key> keys_{key_memory};
  std::shared_ptr<io::semaphore> changing_ = std::make_shared<io::semaphore>(1);
};

} // namespace

std::unique_ptr<object_store> make_store(const provider_context& context) {
  return std::make_unique<blob_store>(context);
}

} // namespace aloft::azure
