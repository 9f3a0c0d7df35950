#pragma once

#include <optional>

#include "agent/processes.hpp"
#include "agent/protocol/messages.hpp"
#include "agent/step_directory.hpp"

namespace aloft::agent {

/// Tells the daemon what becomes of a claimed step. If its supervisor dies, it kills what is left of the
/// step, and records that end.
class follower {
public:
  follower(const protocol::run& work, step_directory step);

  /// The next thing to say, if there is one. `ended` is the last.
  result<std::optional<protocol::to_daemon>> next();

  /// Readable when next() may have more. If it is -1, ask again soon.
  int line() const { return line_.get(); }
  void mute() { offset_.reset(); }

private:
  bool is_over(const step_state& state) const;
  result<step_state> observe();
  result<std::optional<protocol::output>> next_output(const step_state& state);

  protocol::call_id call_;
  step_directory step_;
  std::optional<std::uint64_t> offset_;
  bool spares_leftovers_;
  os::descriptor line_;
  strays strays_;
  bool told_start_ = false;
  /// The end of a step that lost its supervisor, in case that cannot be recorded.
  std::optional<step_state> lost_;
};

} // namespace aloft::agent
