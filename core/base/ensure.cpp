#include "core/base/ensure.hpp"

#include <stdexcept>

#include <fmt/core.h>

namespace aloft {

void throw_broken_invariant(const char* claim, std::source_location where) {
  throw std::logic_error{
      fmt::format("broken invariant at {}:{}: {}", where.file_name(), where.line(), claim)};
}

} // namespace aloft
