#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/failure.hpp"
#include "core/base/time.hpp"
#include "core/cluster/buckets.hpp"
#include "io/awaitable.hpp"

namespace aloft {

struct config;
struct provider_context;

/// How rclone gets into a bucket.
struct bucket_access {
  /// The section of its remote in rclone.conf. It holds secrets.
  std::map<std::string, std::string> remote;
  /// Nothing for a key that lasts.
  std::optional<timestamp> expires_at;
};

enum class bucket_need { download, mount_to_read, mount_to_write };

/// One vendor's object storage, with the daemon's own credentials. Calls run on the I/O thread.
class object_store {
public:
  virtual ~object_store() = default;

  /// As a task's `store` spells it, and the provider whose tasks use it by default, if there is one.
  virtual std::string_view name() const = 0;
  virtual std::string_view cloud() const = 0;

  /// What a workspace's settings choose, if anything.
  virtual std::optional<store_login> login_in(const config& /*settings*/) const { return std::nullopt; }

  /// Where buckets that have only a name belong; empty if the store has no accounts. Fails with `not_found`
  /// if the user has not set the store up. It calls nobody.
  virtual awaitable<result<std::string>> own_account(store_login login) = 0;

  /// For the daemon, which also makes and deletes buckets. Fails with `not_found` if it has no credentials.
  virtual awaitable<result<bucket_access>> full_access(bucket_place place) = 0;

  /// For a node: short-lived, and good for nothing else. A later one must take over from an earlier under a
  /// running rclone. Fails with `unsupported` if the store, or these credentials, give none.
  virtual awaitable<result<bucket_access>> limited_access(bucket_place place, bucket_need need) = 0;

  /// With no credentials. Fails with `unsupported` where that reaches nothing.
  virtual awaitable<result<bucket_access>> public_access(bucket_place place) = 0;
};

using object_stores = std::vector<std::unique_ptr<object_store>>;

} // namespace aloft
