#pragma once

#include "agent/node.hpp"

namespace aloft::agent {

/// Serves one channel of protocol/channel.hpp on standard input and output, until it ends.
result<void> carry_channel(const node& here);

} // namespace aloft::agent
