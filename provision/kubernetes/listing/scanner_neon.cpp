#ifdef __aarch64__

#include <arm_neon.h>

#include "provision/kubernetes/listing/scanner_kernel.hpp"

namespace aloft::kubernetes::scan {
namespace {

struct neon {
  /// The load deals the bytes out to four vectors in turn, so inserting each one's answers behind the next
  /// one's, and narrowing, leaves the bits in the order of the bytes.
  template <class Test>
  static mask where(const uint8x16x4_t& bytes, Test test) {
    const auto first = vsriq_n_u8(test(bytes.val[1]), test(bytes.val[0]), 1);
    const auto second = vsriq_n_u8(test(bytes.val[3]), test(bytes.val[2]), 1);
    const auto four = vsriq_n_u8(second, first, 2);
    const auto doubled = vsriq_n_u8(four, four, 4);
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(doubled), 4)), 0);
  }

  static uint8x16_t equal(uint8x16_t bytes, std::uint8_t wanted) {
    return vceqq_u8(bytes, vdupq_n_u8(wanted));
  }

  static byte_classes classify(const char* text) {
    const auto bytes = vld4q_u8(reinterpret_cast<const std::uint8_t*>(text));
    const auto bit_5 = vdupq_n_u8(0x20);
    const auto just = [&](std::uint8_t wanted) {
      return where(bytes, [&](uint8x16_t some) { return equal(some, wanted); });
    };
    const auto either_bracket = [&](std::uint8_t curly) {
      return where(bytes, [&](uint8x16_t some) { return equal(vorrq_u8(some, bit_5), curly); });
    };
    const auto is_space = [](uint8x16_t some) {
      return vorrq_u8(vorrq_u8(equal(some, ' '), equal(some, '\n')),
                      vorrq_u8(equal(some, '\t'), equal(some, '\r')));
    };
    const auto is_unusual = [](uint8x16_t some) {
      return vcltq_s8(vreinterpretq_s8_u8(some), vdupq_n_s8(0x20));
    };
    return {.quote = just('"'),
            .backslash = just('\\'),
            .space = where(bytes, is_space),
            .unusual = where(bytes, is_unusual),
            .open = either_bracket('{'),
            .close = either_bracket('}'),
            .curly = where(bytes, [&](uint8x16_t some) { return vtstq_u8(some, bit_5); }),
            .comma = just(','),
            .colon = just(':')};
  }

  static mask running_parity(mask bits) { return scan::running_parity(bits); }
};

} // namespace

findings run_neon(state& progress, std::string_view slice, bracket* found) {
  return kernel<neon>::run(progress, slice, found);
}

} // namespace aloft::kubernetes::scan

#endif
