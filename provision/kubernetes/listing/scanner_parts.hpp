#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "provision/kubernetes/listing/scanner.hpp"

/// What the scanner's kernel needs that is the same for every instruction set.
namespace aloft::kubernetes::scan {

/// A bit for each byte of a block, or for each block of a slice.
using mask = std::uint64_t;

/// A byte's class, in four bits. Each bit of a block's classes makes one mask, from which the kernel works
/// out the rest: turning vectors into masks is what costs most.
constexpr std::uint8_t class_of(unsigned char byte) {
  switch (byte) {
      // clang-format off
    case ' ':  return 0b0001;
    case '"':  return 0b0010;
    case '\\': return 0b0011;
    case ',':  return 0b0100;
    case ':':  return 0b0101;
    case '\t': case '\n': case '\r': return 0b1001;
    case '}':  return 0b1100;
    case ']':  return 0b1101;
    case '{':  return 0b1110;
    case '[':  return 0b1111;
    default:   return byte < 0x20 || byte >= 0x80 ? 0b1000 : 0b0000;
      // clang-format on
  }
}

/// For vector instructions that look up sixteen entries. Adding the offset for its high four bits gives each
/// byte that is named above a slot of its own in its low four, and leaves its top bit clear.
struct class_tables {
  std::array<std::uint8_t, 16> offsets{0, 0, 0, 1, 0, 8, 0, 0xf4};
  std::array<std::uint8_t, 16> bytes{};
  /// In the high four bits.
  std::array<std::uint8_t, 16> classes{};

  constexpr class_tables() {
    for (const char named : std::string_view{" \"\\,:\t\n\r}]{["}) {
      const auto byte = static_cast<unsigned char>(named);
      const size_t slot = (byte + offsets[byte >> 4]) % 16;
      bytes[slot] = byte;
      classes[slot] = static_cast<std::uint8_t>(class_of(byte) << 4);
    }
  }
};

inline constexpr class_tables tables;

/// A mask for each block of a slice.
struct alignas(32) masks {
  /// The last of these stands for the block before the first.
  mask lead[4];
  mask of[slice_bytes / block_bytes];
};

/// By bit of the class.
using class_masks = masks[4];

/// These two look at single bytes, and return a mask with the first wrong one. `block` may be short.
mask check_words(open_word& word, std::string_view block, mask words);
/// `suspects` are the control characters, those beyond ASCII, and the escaped ones but quotes, in strings.
mask check_characters(open_character& character, std::string_view block, mask suspects, mask escaped);

constexpr mask packed(std::string_view text) {
  mask bytes = 0;
  for (size_t i = 0; i < text.size(); ++i)
    bytes |= mask{static_cast<unsigned char>(text[i])} << 8 * i;
  return bytes;
}

/// Accepts nearly all words with no branch to mispredict. Eight bytes can be read, and `size` is less.
inline bool is_common_word(const char* first, size_t size) {
  constexpr mask each_byte = 0x0101010101010101;
  mask bytes = 0;
  std::memcpy(&bytes, first, sizeof(bytes));
  if constexpr (std::endian::native == std::endian::big)
    bytes = std::byteswap(bytes);
  const mask own = (mask{1} << 8 * size) - 1;
  // The bit above the word tells `true` from `true` and a zero byte.
  const mask word = (bytes & own) + own + 1;
  const mask digits = bytes ^ each_byte * '0';
  const bool are_digits = ((digits | (digits + each_byte * 6)) & each_byte * 0xf0 & own) == 0;
  constexpr std::array literals{packed("true\1"), packed("false\1"), packed("null\1")};
  bool is_valid = are_digits & ((size == 1) | ((bytes & 0xff) != '0'));
  for (const mask literal : literals)
    is_valid |= word == literal;
  return is_valid;
}

/// Leaves of the backslashes those that are not escaped themselves.
void drop_escaped_backslashes(masks& backslashes, size_t blocks);

/// The bits from just after each of `some` up to and with the next of `stops`, which include them: a borrow
/// runs that far. `carry` says whether such a stretch is open at the start, and then at the end.
inline mask stretches_after(mask some, mask stops, std::uint64_t& carry) {
  const mask behind = some * 2 + carry;
  carry = (some >> 63) + (stops < behind ? 1 : 0);
  return (stops - behind) ^ stops;
}

/// Follows the brackets of one block.
struct walk {
  mask open;
  mask square;
  /// As in `carries`.
  mask arrays;
  std::uint64_t depth;
  /// The brackets after which the innermost open one is `[`.
  mask before_array = 0;
  /// Above 1 once a bracket has closed one of the other sort, which leaves a bit above the depth.
  mask seen = 0;

  /// Returns the depth of the bracket at that byte.
  [[gnu::always_inline]] std::uint64_t pass(size_t at) {
    const std::uint64_t opens = open >> at & 1;
    const std::uint64_t level = depth + opens;
    depth = level + opens - 1;
    arrays ^= (square >> at & 1) << level % 64;
    const mask innermost = arrays >> depth % 64;
    before_array |= innermost << at;
    seen |= innermost;
    return level;
  }
};

findings run_portable(state& progress, std::string_view slice, bracket* found);
findings run_avx2(state& progress, std::string_view slice, bracket* found);
findings run_neon(state& progress, std::string_view slice, bracket* found);

} // namespace aloft::kubernetes::scan
