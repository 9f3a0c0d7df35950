#pragma once

#include "agent/node.hpp"

namespace aloft::agent {

/// Speaks the protocol on standard input and output until either closes. Steps outlive it.
result<void> serve(const node& here);

} // namespace aloft::agent
