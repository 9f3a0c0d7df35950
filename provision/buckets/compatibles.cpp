#include "provision/buckets/compatibles.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/task/storage.hpp"
#include "provision/cloud/credential_files.hpp"
#include "provision/cloud/vendor.hpp"

namespace aloft::buckets {
namespace {

/// Its files have the format of the AWS CLI's, and are where SkyPilot reads them.
struct description {
  bucket_store store;
  std::string_view profile;
  std::string_view keys_file;
  /// With its `endpoint_url` and `region`.
  std::string_view settings_file;
  /// `{}` stands for what `account_file` holds.
  std::string_view usual_endpoint;
  std::string_view account_file;
  /// Of config.yaml, if that is not the store's name.
  std::string_view section;
  /// As rclone knows it.
  std::string_view vendor = "Other";
  /// It takes the bucket's name only as a part of the host's.
  bool needs_virtual_hosts = false;
};

constexpr description descriptions[] = {
    {.store = bucket_store::r2,
     .profile = "r2",
     .keys_file = "~/.cloudflare/r2.credentials",
     .usual_endpoint = "https://{}.r2.cloudflarestorage.com",
     .account_file = "~/.cloudflare/accountid",
     .section = "cloudflare",
     .vendor = "Cloudflare"},
    {bucket_store::nebius, "nebius", "~/.aws/credentials", "~/.aws/config"},
    {.store = bucket_store::coreweave,
     .profile = "cw",
     .keys_file = "~/.coreweave/cw.credentials",
     .settings_file = "~/.coreweave/cw.config",
     .usual_endpoint = "https://cwobject.com",
     .needs_virtual_hosts = true},
    {bucket_store::oci, "oci", "~/.oci/s3.credentials", "~/.oci/s3.config"},
    {bucket_store::vastdata, "vastdata", "~/.vastdata/vastdata.credentials", "~/.vastdata/vastdata.config"},
};

result<std::string> text_of(std::string_view path) {
  if (path.empty())
    return "";
  ALOFT_LET(text, cloud::read_credential_file(std::string{path}));
  return std::move(text).value_or("");
}

/// It blocks.
result<bucket_access> read_access(const description& store, std::string endpoint) {
  ALOFT_LET(keys, text_of(store.keys_file));
  ALOFT_LET(settings, text_of(store.settings_file));
  ALOFT_LET(account, text_of(store.account_file));
  const auto id = cloud::setting_in(keys, store.profile, "aws_access_key_id").value_or("");
  const auto secret = cloud::setting_in(keys, store.profile, "aws_secret_access_key").value_or("");
  if (id.empty() || secret.empty())
    return fail(
        ec::not_found, fmt::format("{} has no key for {}", store.keys_file, name_of(store.store)),
        fmt::format("put aws_access_key_id and aws_secret_access_key there, under [{}]", store.profile));
  const auto setting = [&](std::string_view key) {
    return cloud::setting_in(settings, fmt::format("profile {}", store.profile), key);
  };
  const bool uses_virtual_hosts = store.needs_virtual_hosts && endpoint.empty();
  if (endpoint.empty())
    endpoint = setting("endpoint_url").value_or("");
  if (endpoint.empty() && (store.account_file.empty() || !trim(account).empty()))
    endpoint = fmt::format(fmt::runtime(store.usual_endpoint), trim(account));
  if (!io::http::parse_url(endpoint))
    return fail(ec::invalid, fmt::format("the address of {} is not known", name_of(store.store)),
                store.account_file.empty() ? fmt::format("set endpoint_url under [profile {}] in {}",
                                                         store.profile, store.settings_file)
                                           : fmt::format("put the account's id in {}", store.account_file));
  return bucket_access{{{"type", "s3"},
                        {"provider", std::string{store.vendor}},
                        {"endpoint", endpoint},
                        {"region", setting("region").value_or("auto")},
                        {"force_path_style", uses_virtual_hosts ? "false" : "true"},
                        {"access_key_id", id},
                        {"secret_access_key", secret}}};
}

class compatible_store final : public object_store {
public:
  compatible_store(const provider_context& context, const description& store)
      : store_{store}, vendor_{context, std::string{cloud()}, std::string{name()}} {}

  std::string_view name() const override { return name_of(store_.store); }
  std::string_view cloud() const override { return store_.section.empty() ? name() : store_.section; }

  awaitable<result<std::string>> own_account(store_login /*login*/) override {
    ALOFT_CO_TRY(co_await full_access({}));
    co_return "";
  }

  awaitable<result<bucket_access>> full_access(bucket_place /*place*/) override {
    ALOFT_CO_LET(settings, co_await vendor_.settings());
    const auto set = settings->endpoints.find(vendor_.name());
    const auto endpoint = set == settings->endpoints.end() ? "" : set->second;
    co_return co_await vendor_.context().loop.offload([&] { return read_access(store_, endpoint); });
  }

  awaitable<result<bucket_access>> limited_access(bucket_place /*place*/, bucket_need /*need*/) override {
    ALOFT_CO_TRY(co_await own_account({}));
    co_return fail(ec::unsupported, fmt::format("aloft can get no short-lived key from {}", name()));
  }

  awaitable<result<bucket_access>> public_access(bucket_place /*place*/) override {
    co_return fail(ec::unsupported, fmt::format("aloft reads no bucket of {} without a key", name()));
  }

private:
  const description& store_;
  cloud::vendor vendor_;
};

} // namespace

void add_compatibles(const provider_context& context, object_stores& stores) {
  for (const auto& store : descriptions)
    stores.push_back(std::make_unique<compatible_store>(context, store));
}

} // namespace aloft::buckets
