#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "core/api/views.hpp"

namespace aloft::ctl {

/// Merges what a job's scripts print into one text. One node's output passes byte for byte. Of several
/// nodes, whole lines take turns, each behind its node's name.
class job_output {
public:
  /// A longer line is shown in parts, rather than held without bound.
  static constexpr size_t longest_held_bytes = 64 * 1024;

  /// What to show now. Bytes that have been added before are dropped.
  std::string add(const api::output& piece);
  /// The last lines that lack a newline.
  std::string finish();
  /// The parameters that make a new log stream go on from here, each after a `&`.
  std::string resume_query() const;

private:
  using stream_id = std::pair<stage, int>;
  struct stream {
    std::int64_t received = 0;
    std::string held;
    /// Whether the last byte shown was `\r`.
    bool returned = false;
  };

  /// Shows what `id` holds, followed by `ending`.
  void show(std::string& out, stream_id id, std::string_view ending);
  void end_lines(std::string& out, stage of);

  std::map<stream_id, stream> streams_;
  /// Whose line the cursor is on.
  std::optional<stream_id> unfinished_;
  bool run_began_ = false;
};

} // namespace aloft::ctl
