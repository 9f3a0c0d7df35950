#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/base/reflect.hpp"

namespace aloft {

/// Which of the daemon's credentials a workspace uses for a store. It holds no secret.
struct store_login {
  /// A profile or a key's file, as the store has it; empty for the usual one.
  std::string name;
  /// Where new buckets go, if the credentials are not to say.
  std::string project;

  auto operator<=>(const store_login&) const = default;
};
ALOFT_FIELDS(store_login, name, project)

struct bucket_place {
  /// As a task's `store` spells it.
  std::string store;
  /// Only for a store whose buckets are named within accounts.
  std::string account;
  std::string name;
  /// It is the same bucket whoever reaches it.
  std::optional<store_login> login;

  auto operator<=>(const bucket_place& other) const {
    return std::tie(store, account, name) <=> std::tie(other.store, other.account, other.name);
  }
  bool operator==(const bucket_place& other) const { return (*this <=> other) == 0; }
  store_login own_login() const { return login.value_or(store_login{}); }
};
ALOFT_FIELDS(bucket_place, store, account, name, login)

/// Whose rights reach a bucket.
ALOFT_ENUM(bucket_rights,
           daemons,        // The daemon's.
           daemons_if_any, // Those, or none where the store is not set up.
           none)           // It must be public.

/// A bucket, or a part of one, at a path of the nodes. It holds no secret.
struct bucket_use {
  /// Absolute, or starting with `~/`.
  std::string target;
  bucket_place place;
  /// An object or a prefix, with no `/` at either end; empty for all of it.
  std::string path;
  /// It is downloaded once, and not mounted.
  bool is_copy = false;
  bool is_read_only = false;
  bucket_rights rights = bucket_rights::none;
  /// rclone's, as in `vfs_cache_mode`.
  std::map<std::string, std::string> options;

  /// Another login is another use, though not another place.
  bool operator==(const bucket_use& other) const;
};
ALOFT_FIELDS(bucket_use, target, place, path, is_copy, is_read_only, rights, options)

/// A mount stays with its cluster until a later task puts another bucket at its target. These are the mounts
/// of `earlier` and `later` together.
std::vector<bucket_use> lasting_mounts(std::vector<bucket_use> earlier, const std::vector<bucket_use>& later);

} // namespace aloft
