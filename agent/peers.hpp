#pragma once

#include "agent/node.hpp"

namespace aloft::agent {

/// Reads the cluster's nodes and keys from standard input, and makes this node know them. Safe to repeat.
result<void> meet_peers(const node& here);

} // namespace aloft::agent
