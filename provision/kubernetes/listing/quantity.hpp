#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace aloft::kubernetes {

enum class quantity_unit { ones = 0, thousandths = 3 };

/// A quantity such as `8`, `500m`, `1.5Gi` or `2e3`, exactly: rounded away from zero as Kubernetes does, and
/// capped at 2^63-1. Nothing if it is not one.
std::optional<std::int64_t> parse_quantity(std::string_view text, quantity_unit unit = quantity_unit::ones);

/// Of two amounts that are not negative, capped likewise.
std::int64_t capped_sum(std::int64_t a, std::int64_t b);

} // namespace aloft::kubernetes
