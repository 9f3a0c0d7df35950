#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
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

  /// Is told of bytes in the logs of one job.
  using size_visitor = std::function<void(const cluster_id&, job_id, std::uint64_t)>;
  /// Looks at every log. Output that comes meanwhile is left to `measure_growth`, so none counts twice.
  result<void> measure_all(const size_visitor& visit);
  /// The output since either of these two last began, with no look at the disk. Call one of them at a time.
  void measure_growth(const size_visitor& visit);

private:
  struct growth {
    step_id step;
    std::uint64_t from_bytes = 0;
    std::uint64_t to_bytes = 0;
  };
  using growth_by_path = std::map<std::string, growth>;

  result<std::string> path_of(const step_id& step) const;
  void note_growth(const std::string& path, const growth& latest);
  growth_by_path take_growth();
  /// 0 if the log is gone.
  std::uint64_t size_before_growth(const std::string& path);

  std::string directory_;
  std::uint64_t quota_bytes_;
  std::uint64_t reserve_bytes_;
  std::mutex growth_mutex_;
  growth_by_path unmeasured_;
};

} // namespace aloft::storage
