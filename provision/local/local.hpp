#pragma once

#include "provision/provider.hpp"

namespace aloft::local {

/// Nodes that are directories on the daemon's machine.
std::unique_ptr<provider_kind> make_kind(const provider_context& context);

} // namespace aloft::local
