#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

/// Tests sixteen bytes at once, with the vectors that every processor has.
namespace aloft::kubernetes {

using sixteen_bytes [[gnu::vector_size(16)]] = signed char;

inline sixteen_bytes load_sixteen(const char* first) {
  sixteen_bytes bytes;
  std::memcpy(&bytes, first, sizeof(bytes));
  return bytes;
}

/// Of the result of a comparison.
inline bool has_match(sixteen_bytes matches) {
  const auto [first, second] = std::bit_cast<std::array<std::uint64_t, 2>>(matches);
  return (first | second) != 0;
}

/// There must be one.
inline size_t first_match(sixteen_bytes matches) {
  const auto [first, second] = std::bit_cast<std::array<std::uint64_t, 2>>(matches);
  const auto bits = first != 0 ? first : second;
  const int before =
      std::endian::native == std::endian::little ? std::countr_zero(bits) : std::countl_zero(bits);
  return static_cast<size_t>(before) / 8 + (first != 0 ? 0 : 8);
}

} // namespace aloft::kubernetes
