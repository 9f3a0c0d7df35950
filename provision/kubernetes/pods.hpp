#pragma once

#include "provision/kubernetes/live_index.hpp"
#include "provision/provider.hpp"

namespace aloft::kubernetes {

/// The pods of one namespace of one context. `index` is that context's; without it, the provider makes its
/// own.
std::unique_ptr<provider> open_pods(const provider_context& context, std::shared_ptr<api> server,
                                    std::shared_ptr<live_index> index = nullptr);

} // namespace aloft::kubernetes
