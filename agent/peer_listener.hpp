#pragma once

#include <cstdint>
#include <string>

#include "agent/sshd.hpp"

namespace aloft::agent {

/// Leaves a process listening at `address`, unless one does already, and returns its port. It gives each
/// connection to an sshd, which is looked for only then, so a task may install one.
result<std::uint16_t> listen_for_peers(const node& here, const std::string& address, const sshd_keys& keys);

} // namespace aloft::agent
