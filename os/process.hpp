#pragma once

#include <map>
#include <optional>
#include <string>
#include <sys/types.h>
#include <vector>

#include "core/base/failure.hpp"

namespace aloft::os {

struct program {
  /// The first is looked up on PATH, unless it has a `/`.
  std::vector<std::string> words;
  /// Changes to the variables that it inherits; nothing unsets one.
  std::map<std::string, std::optional<std::string>> environment;
  bool inherits_environment = true;
  /// Its standard streams; negative for /dev/null.
  int input = -1;
  int output = -1;
  int errors = -1;
  /// Puts it out of reach of the terminal's signals, in a process group that bears its id.
  bool has_own_session = false;
  /// Empty for ours.
  std::string directory;
};

/// Blocks until the program has been loaded. It inherits no other descriptor, and no ignored or blocked
/// signal.
result<pid_t> spawn(program what);

/// The exit code in a status from waitpid, or 128 plus the signal.
int exit_code_of(int status);

/// Reaps `child`, and returns its exit code: 255 if it is no child of ours.
int wait_for_exit(pid_t child);

/// Points into `texts`.
std::vector<char*> as_argv(std::vector<std::string>& texts);

} // namespace aloft::os
