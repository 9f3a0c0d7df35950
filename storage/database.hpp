#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/failure.hpp"

namespace aloft::storage {

struct change {
  std::string key;
  /// Nothing deletes the key.
  std::optional<std::string> value;
};
using batch = std::vector<change>;

enum class order : bool { ascending, descending };

/// Sorted keys and their values. May be used from any thread.
class database {
public:
  virtual ~database() = default;

  /// Nothing if the key is absent. Sees only what has been written and synced.
  virtual result<std::optional<std::string>> get(const std::string& key) const = 0;

  /// Visits the keys that start with `prefix`, each without it, until `visit` says false.
  using visitor = std::function<bool(std::string_view rest_of_key, std::string_view value)>;
  virtual result<void> scan(const std::string& prefix, order direction, const visitor& visit) const = 0;

  /// Applies all of the changes or none, and returns once they would survive a power cut. After
  /// `no_space` it may be tried again; after any other failure the database must be opened anew, and may then
  /// hold the changes.
  virtual result<void> write(const batch& changes) = 0;

  /// Makes `directory`, on the same file system, a database that holds all that has been written so far.
  virtual result<void> snapshot(const std::string& directory) = 0;
};

/// Opens RocksDB in `directory`, and makes it if it is missing.
result<std::unique_ptr<database>> open_rocksdb(const std::string& directory);

} // namespace aloft::storage
