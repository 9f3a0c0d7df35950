#pragma once

#include <cstdint>
#include <string>

#include "core/cluster/step.hpp"

namespace aloft::storage {

/// What each step printed, in an append-only file for each. May be used from any thread.
class log_store {
public:
  /// A log stops growing at `quota_bytes`, or when the disk has only `reserve_bytes` left, and then
  /// ends with a line that says so.
  log_store(std::string directory, std::uint64_t quota_bytes, std::uint64_t reserve_bytes);

  /// At most `limit_bytes` from `offset`; nothing at the end, or if the step has printed nothing.
  result<std::string> read(const step_id& step, std::uint64_t offset, size_t limit_bytes) const;

  struct tail {
    std::uint64_t offset = 0;
    /// Fewer than were asked for if the log is shorter.
    size_t lines = 0;
  };
  /// Where the log's last `lines` lines start.
  result<tail> find_tail(const step_id& step, size_t lines) const;
};

} // namespace aloft::storage
