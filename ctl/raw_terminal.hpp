#pragma once

#include "agent/protocol/channel.hpp"
#include "os/descriptor.hpp"

namespace aloft::ctl {

/// This terminal's type and size, or common ones where there is none.
protocol::channel::terminal describe_terminal();

/// While it lives, standard input passes every key on as it is, if it is a terminal. Its modes are restored
/// also when a signal ends the program. There is at most one.
class raw_terminal {
public:
  raw_terminal();
  raw_terminal(const raw_terminal&) = delete;
  ~raw_terminal();

  /// Can be read when the size may have changed.
  int changes() const { return changes_.get(); }
  /// Takes note of the changes, and returns the size.
  protocol::channel::resize catch_up() const;

private:
  os::descriptor changes_;
  bool is_raw_ = false;
};

} // namespace aloft::ctl
