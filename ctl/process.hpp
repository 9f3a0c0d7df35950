#pragma once

#include <map>
#include <optional>
#include <string>
#include <sys/types.h>
#include <vector>

#include "os/process.hpp"

namespace aloft::ctl {

struct program {
  /// The first is looked up on PATH, unless it has a `/`.
  std::vector<std::string> words;
  /// Changes to our own environment; nothing unsets a variable.
  std::map<std::string, std::optional<std::string>> environment;
  /// For standard input, and for standard output and error; negative for /dev/null.
  int input = -1;
  int output = -1;
  /// Runs in `/` and in a session of its own, out of reach of the terminal's signals.
  bool detached = false;
};

/// The child inherits no other descriptor, and no ignored or blocked signal.
result<pid_t> spawn(const program& what);

using os::wait_for_exit;

/// `path`, from the current directory if it is relative.
std::string absolute_path(const std::string& path);

} // namespace aloft::ctl
