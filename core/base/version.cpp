#include "core/base/version.hpp"

namespace aloft {

std::string_view version() {
  return ALOFT_VERSION;
}

} // namespace aloft
