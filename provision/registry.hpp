#pragma once

#include "provision/provider.hpp"

namespace aloft {

/// Every kind of provider that aloft has.
std::vector<std::unique_ptr<provider_kind>> make_provider_kinds(const provider_context& context);

} // namespace aloft
