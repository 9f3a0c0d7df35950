#ifdef __aarch64__

#include <arm_neon.h>

#include "provision/kubernetes/listing/scanner_kernel.hpp"

namespace aloft::kubernetes::scan {
namespace {

struct neon {
  using lanes [[gnu::vector_size(16)]] = mask;

  static mask top_bits(lanes some) { return some[0] >> 63 | some[1] >> 63 << 1; }

  static uint8x16_t look_up(const std::array<std::uint8_t, 16>& table, uint8x16_t slots) {
    return vqtbl1q_u8(vld1q_u8(table.data()), slots);
  }

  static uint8x16_t classes_of(uint8x16_t bytes) {
    const auto slots =
        vandq_u8(vaddq_u8(bytes, look_up(tables.offsets, vshrq_n_u8(bytes, 4))), vdupq_n_u8(0x0f));
    const auto named =
        vandq_u8(vceqq_u8(bytes, look_up(tables.bytes, slots)), look_up(tables.classes, slots));
    const auto is_unusual = vcltq_s8(vreinterpretq_s8_u8(bytes), vdupq_n_s8(0x20));
    return vorrq_u8(named, vandq_u8(is_unusual, vdupq_n_u8(0x80)));
  }

  /// The load deals the bytes out to four vectors in turn, so inserting each one's top bits behind the next
  /// one's, and narrowing, leaves them in the order of the bytes.
  static mask top_bits(const uint8x16x4_t& bytes) {
    const auto first = vsriq_n_u8(bytes.val[1], bytes.val[0], 1);
    const auto second = vsriq_n_u8(bytes.val[3], bytes.val[2], 1);
    const auto four = vsriq_n_u8(second, first, 2);
    const auto doubled = vsriq_n_u8(four, four, 4);
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(doubled), 4)), 0);
  }

  static void classify(const char* text, class_masks& out, size_t block) {
    auto bytes = vld4q_u8(reinterpret_cast<const std::uint8_t*>(text));
    for (auto& some : bytes.val)
      some = classes_of(some);
    for (size_t bit = std::size(out); bit-- > 0;) {
      out[bit].of[block] = top_bits(bytes);
      for (auto& some : bytes.val)
        some = vshlq_n_u8(some, 1);
    }
  }
};

} // namespace

findings run_neon(state& progress, std::string_view slice, bracket* found) {
  return kernel<neon>::run(progress, slice, found);
}

} // namespace aloft::kubernetes::scan

#endif
