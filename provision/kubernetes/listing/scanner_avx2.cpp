#ifdef __x86_64__

#include <immintrin.h>

#include "provision/kubernetes/listing/scanner_parts.hpp"

// A flag for the whole file would also apply to the inline functions that it shares with others.
#pragma clang attribute push([[gnu::target("avx2,bmi,bmi2,popcnt")]], apply_to = function)

#include "provision/kubernetes/listing/scanner_kernel.hpp"

namespace aloft::kubernetes::scan {
namespace {

struct avx2 {
  using lanes [[gnu::vector_size(32)]] = mask;

  static mask top_bits(lanes some) {
    return static_cast<unsigned>(_mm256_movemask_pd(reinterpret_cast<__m256d>(some)));
  }

  static __m256i look_up(const std::array<std::uint8_t, 16>& table, __m256i slots) {
    const auto entries = _mm_loadu_si128(reinterpret_cast<const __m128i*>(table.data()));
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), slots);
  }

  static void store_top_bits(masks& to, size_t block, size_t half, __m256i bytes) {
    const int bits = _mm256_movemask_epi8(bytes);
    std::memcpy(reinterpret_cast<char*>(to.of + block) + half * sizeof(bits), &bits, sizeof(bits));
  }

  static void classify_half(const char* text, class_masks& out, size_t block, size_t half) {
    const auto bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(text) + half);
    const auto high = _mm256_and_si256(_mm256_srli_epi16(bytes, 4), _mm256_set1_epi8(0x0f));
    const auto slots = _mm256_add_epi8(bytes, look_up(tables.offsets, high));
    const auto is_named = _mm256_cmpeq_epi8(bytes, look_up(tables.bytes, slots));
    const auto classes = _mm256_and_si256(is_named, look_up(tables.classes, slots));
    const auto is_unusual = _mm256_cmpgt_epi8(_mm256_set1_epi8(0x20), bytes);
    store_top_bits(out[3], block, half, _mm256_or_si256(classes, is_unusual));
    store_top_bits(out[2], block, half, _mm256_slli_epi16(classes, 1));
    store_top_bits(out[1], block, half, _mm256_slli_epi16(classes, 2));
    store_top_bits(out[0], block, half, _mm256_slli_epi16(classes, 3));
  }

  static void classify(const char* text, class_masks& out, size_t block) {
    classify_half(text, out, block, 0);
    classify_half(text, out, block, 1);
  }
};

} // namespace
} // namespace aloft::kubernetes::scan

#pragma clang attribute pop

namespace aloft::kubernetes::scan {

findings run_avx2(state& progress, std::string_view slice, bracket* found) {
  return kernel<avx2>::run(progress, slice, found);
}

} // namespace aloft::kubernetes::scan

#endif
