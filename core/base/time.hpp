#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace aloft {

using namespace std::chrono_literals;

using duration = std::chrono::microseconds;
using timestamp = std::chrono::sys_time<duration>;

/// `2026-01-31T08:15:00.250000Z`.
std::string to_rfc3339(timestamp time);

/// Takes any number of decimals, and `Z` or an offset.
std::optional<timestamp> parse_rfc3339(std::string_view text);

/// The pause before retry number `failures` (from 1): `first`, doubling up to `longest`.
duration backoff(int failures, duration first, duration longest);

} // namespace aloft
