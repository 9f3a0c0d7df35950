#pragma once

#include "core/catalog/market.hpp"

/// The clouds whose prices aloft can read.
namespace aloft::markets {

std::span<const market> all();

/// Null if there is none of that name.
const market* find(std::string_view name);

} // namespace aloft::markets
