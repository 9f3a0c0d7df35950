#pragma once

#include "provision/kubernetes/api.hpp"
#include "provision/provider.hpp"

namespace aloft::kubernetes {

/// The pods of one namespace of one context.
std::unique_ptr<provider> open_pods(const provider_context& context, std::unique_ptr<api> server);

} // namespace aloft::kubernetes
