#include "provision/buckets/desk.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/system.hpp"
#include "provision/buckets/addresses.hpp"

namespace aloft::buckets {
namespace {

/// So that a key that was changed, or a permission that was withdrawn, soon counts.
constexpr duration lasting_key_memory = 1s;

/// rclone reads an S3 key from its own config only once, but from a `credential_process` whenever it expires.
void hand_key_over_by_process(bucket_access& access, timestamp read_again_at, grant& made) {
  const auto take = [&](const char* name) {
    auto held = access.remote.extract(name);
    return held ? std::move(held.mapped()) : "";
  };
  made.files["key.json"] = json_value::object({{"Version", 1},
                                               {"AccessKeyId", take("access_key_id")},
                                               {"SecretAccessKey", take("secret_access_key")},
                                               {"SessionToken", take("session_token")},
                                               {"Expiration", to_rfc3339(read_again_at)}})
                               .dump();
  made.files["profile"] = "[default]\ncredential_process = cat key.json\n";
  access.remote["env_auth"] = "true";
}

result<grant> grant_of(bucket_access access) {
  const auto now = os::now();
  const auto life = access.expires_at.value_or(now) - now;
  // Early, so that a daemon that goes away leaves its nodes most of the time.
  grant made{.expires_at = access.expires_at, .renew_at = now + std::max(life / 4, lasting_key_memory)};
  if (access.expires_at && access.remote["type"] == "s3")
    hand_key_over_by_process(access, now + life / 2, made);
  // A node makes no bucket, not even one that has been deleted under it.
  access.remote["no_check_bucket"] = access.remote["no_check_container"] = "true";
  auto& text = made.files["rclone.conf"] = "[bucket]\n";
  for (const auto& [name, value] : access.remote) {
    if (value.contains('\n'))
      return fail(ec::invalid, fmt::format("the store's {} has more than one line", name));
    text += fmt::format("{} = {}\n", name, value);
  }
  return made;
}

/// Public access stands in only where nothing is set up, and its lack does not hide how to set that up.
awaitable<result<bucket_access>> or_public(result<bucket_access> own, object_store& store, bucket_place place,
                                           bucket_rights rights) {
  if (own || own.error().code != ec::not_found || rights == bucket_rights::daemons)
    co_return own;
  auto open = co_await store.public_access(std::move(place));
  co_return open ? open : own;
}

} // namespace

desk::desk(const provider_context& context, object_stores stores)
    : config_{context, "storage", "storage"}, stores_{std::move(stores)} {}

result<object_store*> desk::store_named(std::string_view name) const {
  std::vector<std::string> names;
  for (const auto& store : stores_) {
    if (store->name() == name)
      return store.get();
    names.emplace_back(store->name());
  }
  return fail(ec::unsupported, fmt::format("aloft has no store {}", quote(name)),
              "it has " + join(names, ", "));
}

awaitable<result<object_store*>> desk::usual_store(std::string cloud, const config& workspace) const {
  object_store* first = nullptr;
  for (const auto& store : stores_) {
    if (first != nullptr && store->cloud() != cloud)
      continue;
    if (const auto account = co_await store->own_account(store->login_in(workspace).value_or(store_login{}));
        account || account.error().code != ec::not_found)
      first = store.get();
  }
  if (first == nullptr)
    co_return fail(ec::not_found, "no store of buckets is set up",
                   "name one with `store`, to learn which credentials it needs");
  co_return first;
}

awaitable<json_value> desk::settings() {
  const auto current = co_await config_.settings();
  co_return current ? json_value::parse((*current)->section("storage")).value_or(json_value{}) : json_value{};
}

awaitable<std::string> desk::configured_rclone() {
  const auto section = co_await settings();
  co_return section["rclone"].text();
}

awaitable<result<desk::client>> desk::open(bucket_place place, bucket_rights rights) {
  auto& loop = config_.context().loop;
  ALOFT_CO_LET(store, store_named(place.store));
  const auto configured = co_await configured_rclone();
  ALOFT_CO_LET(program, co_await loop.offload([&] { return find_rclone(configured); }));
  auto own =
      co_await (rights == bucket_rights::none ? store->public_access(place) : store->full_access(place));
  const bool is_anonymous = rights == bucket_rights::none || !own;
  ALOFT_CO_LET(access, co_await or_public(std::move(own), *store, place, rights));
  const auto address = access.remote.find("endpoint");
  co_return client{{loop, program, place, access},
                   address == access.remote.end() ? "" : address->second,
                   access.expires_at,
                   is_anonymous};
}

awaitable<result<grant>> desk::grant_for(bucket_use use) {
  const auto need = use.is_copy        ? bucket_need::download
                    : use.is_read_only ? bucket_need::mount_to_read
                                       : bucket_need::mount_to_write;
  std::erase_if(grants_, [](const auto& one) {
    return one.second.use_count() == 1 && (!one.second->latest || os::now() >= one.second->latest->renew_at);
  });
  const auto kept =
      grants_
          .try_emplace({use.place, use.place.own_login(), need, use.rights}, std::make_shared<kept_grant>())
          .first->second;
  if (kept->latest && os::now() < kept->latest->renew_at)
    co_return *kept->latest;
  ALOFT_CO_LET(fresh, co_await kept->fetching.run(fetch(use.place, need, use.rights)));
  kept->latest = fresh;
  co_return fresh;
}

awaitable<result<grant>> desk::fetch(bucket_place place, bucket_need need, bucket_rights rights) {
  ALOFT_CO_LET(store, store_named(place.store));
  auto access = co_await (rights == bucket_rights::none ? store->public_access(place)
                                                        : store->limited_access(place, need));
  if (!access && access.error().code == ec::unsupported && rights != bucket_rights::none) {
    const auto section = co_await settings();
    const auto why = access.error();
    if (!section["long_lived_keys"].is_true())
      co_return fail(
          ec::forbidden,
          fmt::format("the nodes would need the daemon's own key for {}: {}", url_of(place), why.message),
          fmt::format("{}{}to let them have it, set storage.long_lived_keys: true in the daemon's "
                      "config.yaml",
                      why.hint, why.hint.empty() ? "" : "; or, "));
    access = co_await store->full_access(place);
  }
  ALOFT_CO_LET(given, co_await or_public(std::move(access), *store, place, rights));
  co_return grant_of(std::move(given));
}

} // namespace aloft::buckets
