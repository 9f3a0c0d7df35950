#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "core/cluster/step.hpp"

namespace aloft::storage {

/// What each step printed, in an append-only file for each. Calls block, and may come from any
/// thread. No file stays open between them.
class log_store {
public:
  /// A log stops growing at `quota_bytes`, and then ends with a line that says so. It takes nothing while the
  /// disk has only `reserve_bytes` left.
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

  struct extent {
    /// The offset at which the step's output resumes, unless the log is full.
    std::uint64_t size_bytes = 0;
    /// It has its closing line, and will never take more.
    bool full = false;

    bool operator==(const extent&) const = default;
  };
  /// Where the log ends; at 0 if there is none.
  result<extent> end(const step_id& step) const;

  /// Adds output that starts at `offset`, less what the log has already, and returns the log's new size.
  /// Fails with `conflict` if that would leave a gap. Fails with `no_space` if the log is full, if this call
  /// fills it, or if the disk is short: it may then have grown by what fitted, and the step goes on.
  result<std::uint64_t> append(const step_id& step, std::uint64_t offset, std::string_view bytes);

  bool is_disk_short() const;
  /// Ends a log that can wait no longer for the disk.
  result<void> give_up(const step_id& step);

  /// Returns once all that was appended to the log, if there is one, would survive a power cut.
  result<void> sync(const step_id& step);

  /// Deletes all logs of the jobs that `has_expired` names.
  result<void> expire(const std::function<bool(const cluster_id&, job_id)>& has_expired);
  result<void> remove_all_of(const cluster_id& cluster);

private:
  result<std::string> path_of(const step_id& step) const;

  std::string directory_;
  std::uint64_t quota_bytes_;
  std::uint64_t reserve_bytes_;
};

} // namespace aloft::storage
