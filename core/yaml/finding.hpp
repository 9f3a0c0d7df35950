#pragma once

#include <string>

namespace aloft {

/// Something that is valid, but that aloft does not act on.
struct finding {
  /// Whether ignoring it would change what runs, where, or under whose rules. Such a finding stops a
  /// launch; any other draws a notice.
  bool blocks = false;
  /// Starts with the file, line and column if a file is the cause.
  std::string message;
  std::string hint;
};

} // namespace aloft
