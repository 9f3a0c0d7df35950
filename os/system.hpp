#pragma once

#include <optional>
#include <string>

#include "core/base/time.hpp"

/// What the process learns from the machine. Nothing here needs a shared library.
namespace aloft::os {

/// Nothing if it is unset or empty.
std::optional<std::string> environment_variable(const char* name);

inline std::string variable_or(const char* name, std::string otherwise = {}) {
  return environment_variable(name).value_or(std::move(otherwise));
}

/// Replaces a leading `~` or `~/` with $HOME.
std::string expand_home(const std::string& path);

/// The path of the running program.
std::string executable_path();

/// The wall clock, except that it is never set back while the process lives, which would stall deadlines.
timestamp now();

/// From the kernel's generator, so fit for keys.
std::string random_bytes(size_t count);

} // namespace aloft::os
