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

/// The token after each of `some`: a borrow runs from it through all the bytes that start none.
[[gnu::always_inline]] inline mask tokens_after(mask some, mask tokens, std::uint64_t& carry) {
  const mask behind = some * 2 + carry;
  carry = (some >> 63) + (tokens < behind ? 1 : 0);
  return tokens & ~(tokens - behind);
}

/// Scans one slice. `Vectors` has `classify(const char*)` and `running_parity(mask)`.
///
/// Each pass goes over all blocks before the next starts. That keeps each loop in registers, and the one
/// whose branches cannot be predicted does not wait for vector instructions.
template <class Vectors>
class kernel {
public:
  [[gnu::always_inline]] static findings run(state& progress, std::string_view slice, bracket* found) {
    if (slice.empty())
      return {};
    kernel self{progress, slice};
    self.classify();
    self.drop_what_is_quoted();
    self.follow_brackets(found);
    self.check_order();
    self.check_single_bytes();
    return self.found_;
  }

private:
  using masks = std::array<mask, slice_bytes / block_bytes>;

  [[gnu::always_inline]] kernel(state& progress, std::string_view slice)
      : progress_{progress}, slice_{slice}, blocks_{(slice.size() + block_bytes - 1) / block_bytes} {}

  /// Keeps the earliest. Returns whether there are any.
  [[gnu::always_inline]] bool note_faults(size_t block, mask faults, bool is_too_deep = false) {
    if (faults == 0) [[likely]]
      return false;
    const size_t offset = block * block_bytes + static_cast<size_t>(std::countr_zero(faults));
    if (!found_.fault || offset < *found_.fault) {
      found_.fault = offset;
      found_.is_too_deep = is_too_deep;
    }
    blocks_ = block + 1;
    return true;
  }

  [[gnu::always_inline]] void classify() {
    auto carried = progress_.carried;
    const char* text = slice_.data();
    const size_t whole = slice_.size() / block_bytes;
    for (size_t i = 0; i < whole; ++i)
      classify_block(i, text + i * block_bytes, block_bytes - 1, carried);
    if (const size_t rest = slice_.size() % block_bytes; rest != 0) {
      // A watch's event must not wait for bytes that would fill its last block.
      std::array<char, block_bytes> padded;
      padded.fill(' ');
      std::memcpy(padded.data(), text + whole * block_bytes, rest);
      classify_block(whole, padded.data(), rest - 1, carried);
    }
    progress_.carried = carried;
  }

  [[gnu::always_inline]] void classify_block(size_t i, const char* bytes, size_t last, carries& carried) {
    const byte_classes is = Vectors::classify(bytes);
    const mask escapes = escapes_among(is.backslash & ~carried.is_escaped);
    const mask escaped = (escapes * 2 + carried.is_escaped) & (~mask{0} >> (63 - last));
    carried.is_escaped = escapes >> last & 1;
    const mask quotes = is.quote & ~escaped;
    const mask in_string = Vectors::running_parity(quotes) ^ -carried.in_string;
    carried.in_string = in_string >> 63;
    quotes_[i] = quotes;
    in_string_[i] = in_string;
    escaped_[i] = escaped & ~is.quote;
    suspects_[i] = is.unusual;
    words_[i] = is.space;
    open_[i] = is.open;
    close_[i] = is.close;
    curly_[i] = is.curly;
    comma_[i] = is.comma;
    colon_[i] = is.colon;
  }

  /// The compiler does this for several blocks at once.
  [[gnu::always_inline]] void drop_what_is_quoted() {
    for (size_t i = 0, blocks = std::min(blocks_, open_.size()); i < blocks; ++i) {
      const mask outside = ~(in_string_[i] | quotes_[i]);
      words_[i] = outside & ~(words_[i] | open_[i] | close_[i] | comma_[i] | colon_[i]);
      suspects_[i] = (suspects_[i] | escaped_[i]) & in_string_[i];
      quotes_[i] &= in_string_[i];
      open_[i] &= outside;
      close_[i] &= outside;
      comma_[i] &= outside;
      colon_[i] &= outside;
      in_array_[i] = 0;
      outermost_[i] = 0;
    }
  }

  [[gnu::always_inline]] void follow_brackets(bracket* found) {
    mask arrays = progress_.carried.arrays;
    std::uint64_t depth = progress_.carried.depth;
    const std::uint64_t reported = progress_.reported_depth;
    bracket* next = found;
    for (size_t i = 0, blocks = std::min(blocks_, open_.size()); i < blocks; ++i) {
      const mask open = open_[i];
      const mask close = close_[i];
      const mask square = (open | close) & ~curly_[i];

      // Among deep objects, as in managed fields, counting is enough.
      const std::uint64_t highest = depth + count(open);
      const std::uint64_t fall = count(close & ~(open << 1));
      if (square == 0 && depth >= reported + fall && arrays >> (depth - fall) == 0 && highest <= max_depth) {
        depth = highest - count(close);
        continue;
      }

      const mask was_in_array = arrays >> depth;
      mask before_array = 0;
      for (mask rest = open | close; rest != 0; rest &= rest - 1) {
        const auto at = static_cast<size_t>(std::countr_zero(rest));
        const std::uint64_t opens = open >> at & 1;
        const std::uint64_t level = depth + opens;
        depth = level + opens - 1;
        arrays ^= (square >> at & 1) << level % 64;
        // A bracket of the wrong sort leaves a bit above the depth.
        const mask innermost = arrays >> depth % 64;
        if (level <= 1 || level > max_depth || innermost > 1) [[unlikely]] {
          if (level != 1 || innermost > 1) {
            note_faults(i, mask{1} << at, level > max_depth);
            blocks = 0;
            break;
          }
          outermost_[i] |= mask{1} << at;
        }
        before_array |= innermost << at;
        *next = bracket{i * block_bytes + at, level, opens};
        next += level <= reported ? 1 : 0;
      }
      in_array_[i] = ((open | close) - (before_array * 2 + was_in_array)) ^ (open | close);
    }
    progress_.carried.arrays = arrays;
    progress_.carried.depth = depth;
    found_.brackets = static_cast<size_t>(next - found);
  }

  [[gnu::always_inline]] void check_order() {
    auto carried = progress_.carried;
    for (size_t i = 0, blocks = std::min(blocks_, open_.size()); i < blocks; ++i) {
      const mask starts = quotes_[i] | open_[i] | (words_[i] & ~(words_[i] * 2 + carried.in_word));
      carried.in_word = words_[i] >> 63;
      const mask separators = comma_[i] | colon_[i];
      const mask tokens = starts | close_[i] | separators;
      const mask firsts =
          tokens_after(open_[i] | comma_[i], tokens, carried.after_open_or_comma) & ~close_[i];
      const mask keys = firsts & ~in_array_[i];
      // A key or value starts after `{`, `[`, `,` and `:`, and nowhere else; only `{}` and `[]` have none.
      const mask expected = firsts | tokens_after(separators, tokens, carried.after_separator);
      const mask after_keys = tokens_after(keys, tokens, carried.after_key);
      if (note_faults(
              i, (expected ^ (starts & ~outermost_[i])) | (keys & ~quotes_[i]) | (after_keys ^ colon_[i])))
        break;
    }
    progress_.carried = carried;
  }

  [[gnu::always_inline]] void check_single_bytes() {
    auto& word = progress_.word;
    for (mask todo = blocks_with(words_) | (word.size != 0 ? 1 : 0); todo != 0;) {
      const auto i = static_cast<size_t>(std::countr_zero(todo));
      if (i >= blocks_ || note_faults(i, check_words(word, text_of(i), words_[i])))
        break;
      todo = (todo & (todo - 1)) | mask{word.size != 0} << 1 << i;
    }
    progress_.carried.in_word = word.size != 0;

    auto& character = progress_.character;
    for (mask todo = blocks_with(suspects_) | (character.is_open() ? 1 : 0); todo != 0;) {
      const auto i = static_cast<size_t>(std::countr_zero(todo));
      if (i >= blocks_ || note_faults(i, check_characters(character, text_of(i), suspects_[i], escaped_[i])))
        break;
      todo = (todo & (todo - 1)) | mask{character.is_open()} << 1 << i;
    }
  }

  /// A bit for each block that has any.
  [[gnu::always_inline]] mask blocks_with(const masks& some) const {
    mask blocks = 0;
    for (size_t i = 0, end = std::min(blocks_, some.size()); i < end; ++i)
      blocks |= mask{some[i] != 0} << i;
    return blocks;
  }

  [[gnu::always_inline]] static std::uint64_t count(mask bits) {
    return static_cast<std::uint64_t>(std::popcount(bits));
  }

  std::string_view text_of(size_t block) const { return slice_.substr(block * block_bytes, block_bytes); }

  state& progress_;
  std::string_view slice_;
  /// Those after a fault do not count.
  size_t blocks_;
  findings found_;

  /// From each opening quote to just before its closing one.
  alignas(32) masks in_string_;
  /// Once what is quoted is dropped, only those that open a string.
  masks quotes_;
  /// But for quotes, which need no check.
  masks escaped_;
  masks suspects_;
  /// At first the spaces; then what is left over, which must be numbers, `true`, `false` or `null`.
  masks words_;
  masks open_;
  masks close_;
  masks curly_;
  masks comma_;
  masks colon_;
  /// The bytes before which the innermost open bracket is `[`.
  masks in_array_;
  /// The brackets of top-level values.
  masks outermost_;
};

findings run_portable(state& progress, std::string_view slice, bracket* found);
findings run_avx2(state& progress, std::string_view slice, bracket* found);
findings run_neon(state& progress, std::string_view slice, bracket* found);

} // namespace aloft::kubernetes::scan
