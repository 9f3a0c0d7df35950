#pragma once

#include "provision/provider.hpp"

namespace aloft::kubernetes {

/// Nodes that are pods, in the contexts of the daemon's kubeconfig.
std::unique_ptr<provider_kind> make_kind(const provider_context& context);

} // namespace aloft::kubernetes
