#pragma once

#include <string>

#include "core/base/reflect.hpp"

namespace aloft {

/// A file that a user wrote, as it was saved.
struct source_file {
  /// What errors call it.
  std::string name;
  std::string text;
};
ALOFT_FIELDS(source_file, name, text)

} // namespace aloft
