#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "provision/kubernetes/listing/scanner.hpp"

/// The part of the scanner that all instruction sets share. It works on masks with a bit for each byte of a
/// block, so that JSON's grammar costs a few additions a block, and no step for each token.
namespace aloft::kubernetes::scan {

using mask = std::uint64_t;

/// What each byte would be outside a string.
struct byte_classes {
  mask quote = 0;
  mask backslash = 0;
  mask space = 0;
  /// Control characters, and all beyond ASCII.
  mask unusual = 0;
  mask open = 0;
  mask close = 0;
  /// Bit 5 of the byte, which tells `{` and `}` from `[` and `]`.
  mask curly = 0;
  mask comma = 0;
  mask colon = 0;
};

/// These two look at single bytes, and return a mask with the first wrong one. `block` may be short.
mask check_words(open_word& word, std::string_view block, mask words);
/// `suspects` are the unusual and the escaped bytes in strings.
mask check_characters(open_character& character, std::string_view block, mask suspects, mask escaped);

/// Each bit becomes the parity of the bits up to it.
constexpr mask running_parity(mask bits) {
  for (unsigned shift = 1; shift < block_bytes; shift *= 2)
    bits ^= bits << shift;
  return bits;
}

/// The backslashes that escape the next byte, of those that are not escaped from the last block.
[[gnu::always_inline]] inline mask escapes_among(mask backslashes) {
  if ((backslashes & (backslashes << 1)) == 0) [[likely]]
    return backslashes;
  mask escapes = 0;
  while (backslashes != 0) {
    const mask first = backslashes & -backslashes;
    escapes |= first;
    backslashes &= ~(first | first << 1);
  }
  return escapes;
}

/// The token after each of `some`: a carry runs from it through all the bytes that start none.
[[gnu::always_inline]] inline mask tokens_after(mask some, mask tokens, std::uint64_t& carry) {
  unsigned long long out = 0;
  const mask sum = __builtin_addcll(some | ~tokens, some, carry, &out);
  carry = out;
  return sum & tokens;
}

/// `Vectors` has `classify(const char*)` and `running_parity(mask)`.
template <class Vectors>
class kernel {
public:
  [[gnu::always_inline]] static findings run(state& progress, std::string_view slice, bracket* found) {
    kernel self{progress, found};
    size_t offset = 0;
    mask faults = 0;
    for (; offset + block_bytes <= slice.size(); offset += block_bytes)
      if (faults = self.scan_block(slice.data() + offset, block_bytes, offset); faults != 0)
        break;
    if (faults == 0 && offset < slice.size()) {
      // A watch's event must not wait for bytes that would fill its last block.
      std::array<char, block_bytes> padded;
      padded.fill(' ');
      std::memcpy(padded.data(), slice.data() + offset, slice.size() - offset);
      faults = self.scan_block(padded.data(), slice.size() - offset, offset);
    }
    progress.carried = self.carried_;
    findings result{static_cast<size_t>(self.next_ - found)};
    if (faults != 0)
      result.fault = offset + static_cast<size_t>(std::countr_zero(faults));
    return result;
  }

private:
  struct nesting {
    /// The bytes before which the innermost open bracket is `[`.
    mask in_array = 0;
    /// The brackets of top-level values.
    mask outermost = 0;
    mask faults = 0;
  };

  [[gnu::always_inline]] kernel(state& progress, bracket* found)
      : progress_{progress},
        carried_{progress.carried},
        reported_depth_{progress.reported_depth},
        next_{found} {}

  /// Returns the wrong bytes. Past `size` there are spaces.
  [[gnu::always_inline]] mask scan_block(const char* bytes, size_t size, size_t offset) {
    const byte_classes is = Vectors::classify(bytes);
    const size_t last = size - 1;
    mask faults = 0;

    const mask escapes = escapes_among(is.backslash & ~carried_.is_escaped);
    const mask escaped = (escapes << 1 | carried_.is_escaped) & (~mask{0} >> (63 - last));
    carried_.is_escaped = escapes >> last & 1;
    const mask quotes = is.quote & ~escaped;
    // From each opening quote to just before its closing one.
    const mask in_string = Vectors::running_parity(quotes) ^ -carried_.in_string;
    carried_.in_string = in_string >> 63;

    const mask suspects = (is.unusual | (escaped & ~is.quote)) & in_string;
    if ((suspects | carried_.in_character) != 0) [[unlikely]] {
      faults |= check_characters(progress_.character, {bytes, size}, suspects, escaped);
      carried_.in_character = (progress_.character.hex_digits | progress_.character.utf8_bytes) != 0;
    }

    const mask outside = ~(in_string | quotes);
    const mask open = is.open & outside;
    const mask close = is.close & outside;
    const mask comma = is.comma & outside;
    const mask colon = is.colon & outside;
    const mask words = outside & ~(is.space | open | close | comma | colon);
    mask starts = (quotes & in_string) | open;
    if ((words | carried_.in_word) != 0) {
      faults |= check_words(progress_.word, {bytes, size}, words);
      starts |= words & ~(words << 1 | carried_.in_word);
      carried_.in_word = words >> last & 1;
    }

    const nesting nested = follow_brackets(open, close, ~is.curly, offset);
    const mask tokens = starts | close | comma | colon;
    const mask after_open_or_comma = tokens_after(open | comma, tokens, carried_.after_open_or_comma);
    const mask after_separator = tokens_after(comma | colon, tokens, carried_.after_separator);
    const mask keys = after_open_or_comma & ~(nested.in_array | close);
    // A key or value starts after `{`, `[`, `,` and `:`, and nowhere else; only `{}` and `[]` have none.
    faults |= ((after_open_or_comma & ~close) | after_separator) ^ (starts & ~nested.outermost);
    faults |= keys & ~quotes;
    faults |= tokens_after(keys, tokens, carried_.after_key) ^ colon;
    return faults | nested.faults;
  }

  [[gnu::always_inline]] nesting follow_brackets(mask open, mask close, mask square, size_t offset) {
    auto& arrays = carried_.arrays;
    auto& depth = carried_.depth;
    nesting nested{-(arrays & 1)};

    // Most blocks stay among deep objects, where counting is enough.
    const auto opened = static_cast<unsigned>(std::popcount(open));
    const auto closed = static_cast<unsigned>(std::popcount(close));
    const auto fall = closed - static_cast<unsigned>(std::popcount(open << 1 & close));
    const bool only_objects =
        (((open | close) & square) == 0) & (fall < static_cast<unsigned>(std::countr_zero(arrays)));
    if (only_objects & (depth >= reported_depth_ + fall) & (depth + opened <= max_depth)) {
      arrays = arrays >> fall << (opened + fall - closed);
      depth += opened - closed;
      return nested;
    }

    for (mask rest = open | close; rest != 0; rest &= rest - 1) {
      const auto at = static_cast<unsigned>(std::countr_zero(rest));
      const mask opens = open >> at & 1;
      const mask is_square = square >> at & 1;
      const unsigned level = depth + static_cast<unsigned>(opens);
      if (level <= 1 || level > max_depth) [[unlikely]] {
        if (level != 1) {
          progress_.is_too_deep = level != 0;
          nested.faults |= mask{1} << at;
          break;
        }
        nested.outermost |= mask{1} << at;
      }
      nested.faults |= (~opens & (is_square ^ arrays) & 1) << at;
      const mask now = opens != 0 ? arrays << 1 | is_square : arrays >> 1;
      nested.in_array ^= ((now ^ arrays) & 1) * ~mask{1} << at;
      arrays = now;
      depth = level + static_cast<unsigned>(opens) - 1;
      *next_ = {static_cast<std::uint16_t>(offset + at), static_cast<std::uint8_t>(level), opens != 0};
      next_ += level <= reported_depth_ ? 1 : 0;
    }
    return nested;
  }

  state& progress_;
  /// A copy, which the compiler can keep in registers.
  carries carried_;
  unsigned reported_depth_;
  bracket* next_;
};

findings run_portable(state& progress, std::string_view slice, bracket* found);
findings run_avx2(state& progress, std::string_view slice, bracket* found);
findings run_neon(state& progress, std::string_view slice, bracket* found);

} // namespace aloft::kubernetes::scan
