#pragma once

#include "core/api/buckets.hpp"
#include "core/base/concealment.hpp"
#include "core/cluster/buckets.hpp"
#include "storage/cipher.hpp"
#include "storage/database.hpp"

namespace aloft {

ALOFT_ENUM(holder_kind, cluster, submission)

/// What uses a bucket: a cluster by its name, or a submission of managed jobs by its id.
struct bucket_holder {
  holder_kind kind = holder_kind::cluster;
  std::string name;

  auto operator<=>(const bucket_holder&) const = default;
};
ALOFT_FIELDS(bucket_holder, kind, name)

/// A bucket that aloft made, from before it is created until it is known to be gone.
struct bucket_record {
  bucket_place place;
  /// Where its store was; empty for the vendor's own address. Another's word on it counts for nothing.
  std::string endpoint;
  bucket_state state = bucket_state::creating;
  /// If not, it is deleted when the last of its holders has gone.
  bool is_persistent = true;
  std::vector<bucket_holder> holders;
  std::string user;
  timestamp created_at;
  /// What it is stored and shown as, if its name holds a secret.
  std::string alias;

  bucket_place shown_place() const {
    return {place.store, place.account, alias.empty() ? place.name : alias};
  }
  /// To keep out of what is said of it.
  secret_parts secrets() const { return alias.empty() ? secret_parts{} : secret_parts{place.name}; }
};
ALOFT_FIELDS(bucket_record, place, endpoint, state, is_persistent, holders, user, created_at, alias)

namespace storage {

/// Calls block, and may come from any thread.
class bucket_records {
public:
  bucket_records(database& db, const cipher& key) : db_{db}, key_{key} {}

  std::string alias_of(const std::string& name) const;

  /// Those of one name or alias, or all. One whose name was lost with the key is left out.
  result<std::vector<bucket_record>> list(const std::string& name = {}) const;
  result<std::optional<bucket_record>> find(const bucket_place& place) const;

  result<void> put(bucket_record record) const;
  result<void> erase(const bucket_place& place) const;

private:
  result<void> read_into(std::vector<bucket_record>& found, const std::string& prefix) const;

  database& db_;
  const cipher& key_;
};

} // namespace storage
} // namespace aloft
