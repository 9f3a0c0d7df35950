#pragma once

#include <source_location>

namespace aloft {

[[noreturn]] void throw_broken_invariant(const char* claim, std::source_location where);

/// Throws std::logic_error unless one of our own invariants holds. It stays on in release builds,
/// and never judges outside input.
inline void ensure(bool holds, const char* claim,
                   std::source_location where = std::source_location::current()) {
  if (!holds)
    throw_broken_invariant(claim, where);
}

} // namespace aloft
