#pragma once

#include <cstdint>
#include <map>

#include "core/cluster/commands.hpp"
#include "io/condition.hpp"

namespace aloft::daemon {

struct services;

/// Keeps each user to `daemon.user_log_quota_mib`. A job's logs count for whoever submitted it. Nothing is
/// stored: the files are measured in the background, and what is appended is added about once a second.
/// Used on the I/O thread.
class log_census {
public:
  explicit log_census(services& daemon) : daemon_{daemon} {}

  /// Runs for ever, and begins by measuring every log.
  awaitable<void> keep_count();

  void note_output();
  /// Has every log measured again, since some may have been deleted.
  void recount();

  /// Fails with `no_space` if the user may bring no new work. It is not for work that has been accepted.
  /// It waits a little for the first count, and then goes without.
  awaitable<result<void>> check(user who);

private:
  services& daemon_;
  /// By uid.
  std::map<std::uint32_t, std::uint64_t> used_bytes_;
  bool has_grown_ = false;
  bool needs_recount_ = true;
  io::condition work_came_;
  bool has_counted_ = false;
  io::condition counted_;
};

} // namespace aloft::daemon
