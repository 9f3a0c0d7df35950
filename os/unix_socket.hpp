#pragma once

#include <string>
#include <sys/types.h>

#include "os/descriptor.hpp"

/// Stream sockets at paths of any length, also past the 107 bytes that an address holds.
namespace aloft::os {

/// Replaces whatever is at `path`.
result<descriptor> listen_at(const std::string& path, mode_t mode);

/// Fails with `unavailable` if nobody listens there.
result<descriptor> connect_to(const std::string& path);

} // namespace aloft::os
