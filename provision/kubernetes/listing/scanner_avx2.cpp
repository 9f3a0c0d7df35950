#ifdef __x86_64__

#include <immintrin.h>

#include "provision/kubernetes/listing/scanner_kernel.hpp"

// For single functions and not the file, so that no inline function that others share is built with it.
#define ALOFT_AVX2 [[gnu::target("avx2,bmi,bmi2,pclmul,popcnt")]]

namespace aloft::kubernetes::scan {
namespace {

struct avx2 {
  struct block {
    __m256i low;
    __m256i high;
  };

  ALOFT_AVX2 static mask top_bits(__m256i low, __m256i high) {
    return static_cast<std::uint32_t>(_mm256_movemask_epi8(low)) |
           static_cast<mask>(_mm256_movemask_epi8(high)) << 32;
  }

  ALOFT_AVX2 static mask equal(const block& bytes, char wanted) {
    const auto all = _mm256_set1_epi8(wanted);
    return top_bits(_mm256_cmpeq_epi8(bytes.low, all), _mm256_cmpeq_epi8(bytes.high, all));
  }

  ALOFT_AVX2 static __m256i is_space(__m256i bytes) {
    // The four spaces differ in their low four bits, by which each finds itself here.
    const auto spaces =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(' ', 0, 0, 0, 0, 0, 0, 0, 0, '\t', '\n', 0, 0, '\r', 0, 0));
    return _mm256_cmpeq_epi8(bytes, _mm256_shuffle_epi8(spaces, bytes));
  }

  ALOFT_AVX2 static byte_classes classify(const char* text) {
    const block bytes{_mm256_loadu_si256(reinterpret_cast<const __m256i*>(text)),
                      _mm256_loadu_si256(reinterpret_cast<const __m256i*>(text + 32))};
    const auto bit_5 = _mm256_set1_epi8(0x20);
    const block as_curly{_mm256_or_si256(bytes.low, bit_5), _mm256_or_si256(bytes.high, bit_5)};
    return {.quote = equal(bytes, '"'),
            .backslash = equal(bytes, '\\'),
            .space = top_bits(is_space(bytes.low), is_space(bytes.high)),
            .unusual = top_bits(_mm256_cmpgt_epi8(bit_5, bytes.low), _mm256_cmpgt_epi8(bit_5, bytes.high)),
            .open = equal(as_curly, '{'),
            .close = equal(as_curly, '}'),
            .curly = top_bits(_mm256_slli_epi16(bytes.low, 2), _mm256_slli_epi16(bytes.high, 2)),
            .comma = equal(bytes, ','),
            .colon = equal(bytes, ':')};
  }

  ALOFT_AVX2 static mask running_parity(mask bits) {
    const auto product =
        _mm_clmulepi64_si128(_mm_cvtsi64_si128(static_cast<long long>(bits)), _mm_set1_epi8(-1), 0);
    return static_cast<mask>(_mm_cvtsi128_si64(product));
  }
};

ALOFT_AVX2 [[gnu::flatten]] findings run(state& progress, std::string_view slice, bracket* found) {
  return kernel<avx2>::run(progress, slice, found);
}

} // namespace

findings run_avx2(state& progress, std::string_view slice, bracket* found) {
  return run(progress, slice, found);
}

} // namespace aloft::kubernetes::scan

#endif
