#pragma once

#include "agent/node.hpp"
#include "agent/protocol/channel.hpp"

namespace aloft::agent {

/// Becomes the shell of `aloftctl ssh`, in the home directory. Returns only if it cannot.
failure become_shell(const node& here, const protocol::channel::open_shell& order);

} // namespace aloft::agent
