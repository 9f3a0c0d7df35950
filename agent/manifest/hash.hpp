#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/base/failure.hpp"

/// Contents are named by their XXH3-128 hash in 32 lower-case hex digits, as `xxh128sum` prints it.
namespace aloft::manifest {

constexpr size_t hash_length = 32;

std::string hash_of(std::string_view bytes);

bool is_hash(std::string_view text);

/// Fails with `invalid` unless `text` is a hash, and so is safe in a path.
result<void> check_hash(std::string_view text);

/// Hashes contents that come in pieces.
class hasher {
public:
  hasher();
  ~hasher();

  void add(std::string_view bytes);
  /// The hash of all that was added. The hasher then starts afresh.
  std::string finish();

private:
  struct state;
  std::unique_ptr<state> state_;
};

} // namespace aloft::manifest
