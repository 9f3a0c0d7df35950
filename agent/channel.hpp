#pragma once

#include "agent/node.hpp"

namespace aloft::agent {

/// Serves one channel of protocol/channel.hpp on standard input and output, until its link closes. It then
/// stays as the parent of whatever the user has detached, so that a drain finds that.
result<void> carry_channel(const node& here);

} // namespace aloft::agent
