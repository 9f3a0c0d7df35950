#pragma once

#include "provision/kubernetes/listing/scanner_parts.hpp"

namespace aloft::kubernetes::scan {

/// Scans one slice. JSON's grammar is checked by arithmetic on masks, for several blocks at once, with no
/// step for each token; only brackets are followed one by one. What one block hands to the next is worked out
/// between the passes, on a mask with a bit for each block.
///
/// `Vectors` has `lanes`, a vector of masks; `top_bits(lanes)`; and `classify(text, class_masks&, block)`.
template <class Vectors>
class kernel {
public:
  static findings run(state& progress, std::string_view slice, bracket* found) {
    if (slice.empty())
      return {};
    kernel self{progress, slice.substr(0, slice_bytes)};
    self.classify();
    self.find_escapes();
    self.sort_bytes(self.find_strings());
    self.follow_brackets(found);
    self.check_order();
    self.check_single_bytes();
    return self.found_;
  }

private:
  using lanes = Vectors::lanes;
  static constexpr size_t width = sizeof(lanes) / sizeof(mask);

  /// Hands out the bits of a mask of blocks, a vector's worth at a time, each as all ones or none.
  class spread {
  public:
    explicit spread(mask blocks) : rest_{lanes{} + blocks} {}

    lanes next() {
      lanes own{};
      for (size_t lane = 0; lane < width; ++lane)
        own[lane] = mask{1} << lane;
      const auto set = reinterpret_cast<lanes>((rest_ & own) == own);
      rest_ >>= width;
      return set;
    }

  private:
    lanes rest_;
  };

  kernel(state& progress, std::string_view slice)
      : progress_{progress}, slice_{slice}, blocks_{(slice.size() + block_bytes - 1) / block_bytes} {}

  static lanes load(const masks& from, size_t i) {
    lanes some;
    std::memcpy(&some, from.of + i, sizeof(some));
    return some;
  }

  static void store(masks& to, size_t i, lanes some) { std::memcpy(to.of + i, &some, sizeof(some)); }

  /// The bytes that follow those of `from`.
  static lanes load_following(const masks& from, size_t i) {
    lanes before;
    std::memcpy(&before, reinterpret_cast<const char*>(&from) + (std::size(from.lead) + i - 1) * sizeof(mask),
                sizeof(before));
    return load(from, i) << 1 | before >> 63;
  }

  /// The blocks from `i` on that have none.
  static mask empty_blocks(lanes some, size_t i) {
    return Vectors::top_bits(reinterpret_cast<lanes>(some == 0)) << i;
  }

  /// The blocks from `i` on whose last token is one of `some`.
  static mask blocks_ending_in(lanes some, lanes tokens, size_t i) {
    return Vectors::top_bits(some | (~tokens & ((tokens ^ some) - some))) << i;
  }

  /// The token after each of `some`. `owed` is all ones where the last token before the block is such a one.
  static lanes tokens_after(lanes some, lanes tokens, lanes owed) {
    return tokens & ~(tokens - some - some + owed);
  }

  /// Each bit becomes the parity of the bits up to it.
  template <class Bits>
  static Bits running_parity(Bits bits) {
    bits ^= bits << 1;
    bits ^= bits << 2;
    bits ^= bits << 4;
    bits ^= bits << 8;
    bits ^= bits << 16;
    return bits ^ bits << 32;
  }

  mask all_blocks() const { return ~mask{0} >> (64 - blocks_); }

  /// Keeps the earliest. Returns whether there are any.
  bool note_faults(size_t block, mask faults, bool is_too_deep = false) {
    if (faults == 0) [[likely]]
      return false;
    const size_t offset = block * block_bytes + static_cast<size_t>(std::countr_zero(faults));
    if (!found_.fault || offset < *found_.fault) {
      found_.fault = offset;
      found_.is_too_deep = is_too_deep;
    }
    return true;
  }

  void classify() {
    const char* text = slice_.data();
    const size_t whole = slice_.size() / block_bytes;
    for (size_t i = 0; i < whole; ++i)
      Vectors::classify(text + i * block_bytes, classes_, i);
    // A watch's event must not wait for more bytes, so spaces fill its last block and vector.
    for (size_t i = whole; i < blocks_ || i % width != 0; ++i) {
      std::array<char, block_bytes> padded;
      padded.fill(' ');
      if (i < blocks_)
        std::memcpy(padded.data(), text + i * block_bytes, slice_.size() % block_bytes);
      Vectors::classify(padded.data(), classes_, i);
    }
  }

  void find_escapes() {
    const auto& [bit_0, bit_1, bit_2, bit_3] = classes_;
    const size_t blocks = blocks_;
    escapes_.lead[3] = progress_.carried.is_escaped << 63;
    for (size_t i = 0; i < blocks; i += width)
      store(escapes_, i, load(bit_0, i) & load(bit_1, i) & ~load(bit_2, i));
    lanes doubled{};
    for (size_t i = 0; i < blocks; i += width)
      doubled |= load(escapes_, i) & load_following(escapes_, i);
    if (empty_blocks(doubled, 0) != (mask{1} << width) - 1)
      drop_escaped_backslashes(escapes_, blocks);

    // What the last byte escapes is in the next slice, not in the padding.
    const size_t last = (slice_.size() - 1) % block_bytes;
    progress_.carried.is_escaped = escapes_.of[blocks - 1] >> last;
    escapes_.of[blocks - 1] &= ~(mask{1} << last);
  }

  /// Returns the blocks that start inside a string.
  mask find_strings() {
    const auto& [bit_0, bit_1, bit_2, bit_3] = classes_;
    mask odd = 0;
    for (size_t i = 0, blocks = blocks_; i < blocks; i += width) {
      const lanes any_quote = load(bit_1, i) & ~(load(bit_0, i) | load(bit_2, i));
      const lanes escaped = load_following(escapes_, i);
      const lanes quotes = any_quote & ~escaped;
      const lanes parity = running_parity(quotes);
      store(quotes_, i, quotes);
      store(escaped_, i, escaped & ~any_quote);
      store(quote_parity_, i, parity);
      odd |= Vectors::top_bits(parity) << i;
    }
    const mask ending_inside = running_parity(odd) ^ -progress_.carried.in_string;
    progress_.carried.in_string = ending_inside >> 63;
    return ending_inside ^ odd;
  }

  void sort_bytes(mask starting_in_string) {
    spread inside{starting_in_string};
    mask without_words = 0;
    mask without_suspects = 0;
    for (size_t i = 0, blocks = blocks_; i < blocks; i += width) {
      const lanes bit_0 = load(classes_[0], i);
      const lanes bit_1 = load(classes_[1], i);
      const lanes bit_2 = load(classes_[2], i);
      const lanes bit_3 = load(classes_[3], i);
      // From each opening quote to just before its closing one.
      const lanes in_string = load(quote_parity_, i) ^ inside.next();
      const lanes punctuation = bit_2 & ~in_string;
      const lanes words = ~(in_string | bit_2 | (bit_0 ^ bit_1));
      const lanes suspects = ((bit_3 & ~bit_2) | load(escaped_, i)) & in_string;
      store(quotes_, i, load(quotes_, i) & in_string);
      store(open_, i, punctuation & bit_3 & bit_1);
      store(close_, i, punctuation & bit_3 & ~bit_1);
      store(separators_, i, punctuation & ~bit_3);
      store(words_, i, words);
      store(suspects_, i, suspects);
      store(in_array_, i, lanes{});
      store(outermost_, i, lanes{});
      without_words |= empty_blocks(words, i);
      without_suspects |= empty_blocks(suspects, i);
    }
    blocks_with_words_ = all_blocks() & ~without_words;
    blocks_with_suspects_ = all_blocks() & ~without_suspects;
  }

  /// Also reports the outer brackets, and stops at a wrong one.
  [[gnu::always_inline]] bool walk_carefully(walk& walked, mask brackets, size_t block, bracket*& next) {
    for (const size_t reported = progress_.reported_depth; brackets != 0; brackets &= brackets - 1) {
      const auto at = static_cast<size_t>(std::countr_zero(brackets));
      const std::uint64_t level = walked.pass(at);
      if (level <= 1 || level > max_depth || walked.seen > 1) [[unlikely]] {
        if (level != 1 || walked.seen > 1)
          return !note_faults(block, mask{1} << at, level > max_depth);
        outermost_.of[block] |= mask{1} << at;
      }
      *next = bracket{block * block_bytes + at, level, walked.open >> at & 1};
      next += level <= reported ? 1 : 0;
    }
    return true;
  }

  /// Not inlined, so that it has the registers to itself.
  [[gnu::noinline]] void follow_brackets(bracket* found) {
    mask arrays = progress_.carried.arrays;
    std::uint64_t depth = progress_.carried.depth;
    const std::uint64_t reported = progress_.reported_depth;
    bracket* next = found;
    for (size_t i = 0, blocks = blocks_; i < blocks; ++i) {
      const mask open = open_.of[i];
      const mask close = close_.of[i];
      const mask brackets = open | close;
      const mask square = brackets & classes_[0].of[i];
      const std::uint64_t highest = depth + count(open);
      const std::uint64_t fall = count(close & ~(open << 1));
      const bool is_deep = depth >= reported + fall && highest <= max_depth;
      // Among objects, as in managed fields, counting is enough.
      if (brackets == 0 || (is_deep && (square | arrays >> (depth - fall)) == 0)) {
        in_array_.of[i] = -(arrays >> depth);
        depth = highest - count(close);
        continue;
      }

      std::uint64_t was_in_array = arrays >> depth;
      walk walked{open, square, arrays, depth};
      if (is_deep)
        for (mask rest = brackets; rest != 0; rest &= rest - 1)
          walked.pass(static_cast<size_t>(std::countr_zero(rest)));
      bool is_sound = true;
      if (!is_deep || walked.seen > 1) {
        walked = {open, square, arrays, depth};
        is_sound = walk_carefully(walked, brackets, i, next);
      }
      in_array_.of[i] = stretches_after(walked.before_array, brackets, was_in_array);
      if (!is_sound)
        break;
      arrays = walked.arrays;
      depth = walked.depth;
    }
    progress_.carried.arrays = arrays;
    progress_.carried.depth = depth;
    found_.brackets = static_cast<size_t>(next - found);
  }

  /// A key or value starts after `{`, `[`, `,` and `:` and nowhere else, though `{}` and `[]` have none. In
  /// an object it is a key unless it follows `:`. A key is a string, and `:` follows keys and nothing else.
  void check_order() {
    auto& carried = progress_.carried;
    const size_t blocks = blocks_;
    const auto& is_colon = classes_[0];
    words_.lead[3] = mask{progress_.word.size != 0} << 63;
    mask without_tokens = ~all_blocks();
    mask ending_in_open_or_comma = 0;
    mask ending_in_separator = 0;
    for (size_t i = 0; i < blocks; i += width) {
      const lanes separators = load(separators_, i);
      const lanes starts = load(quotes_, i) | load(open_, i) | (load(words_, i) & ~load_following(words_, i));
      const lanes tokens = starts | separators | load(close_, i);
      store(tokens_, i, tokens);
      store(faults_, i, starts & ~load(outermost_, i));
      without_tokens |= empty_blocks(tokens, i);
      ending_in_open_or_comma |=
          blocks_ending_in(load(open_, i) | (separators & ~load(is_colon, i)), tokens, i);
      ending_in_separator |= blocks_ending_in(separators, tokens, i);
    }

    spread after_open_or_comma{
        stretches_after(ending_in_open_or_comma, ~without_tokens, carried.after_open_or_comma)};
    spread after_separator{stretches_after(ending_in_separator, ~without_tokens, carried.after_separator)};
    mask ending_in_key = 0;
    for (size_t i = 0; i < blocks; i += width) {
      const lanes separators = load(separators_, i);
      const lanes tokens = load(tokens_, i);
      const lanes open_or_comma = load(open_, i) | (separators & ~load(is_colon, i));
      const lanes firsts = tokens_after(open_or_comma, tokens, after_open_or_comma.next()) & ~load(close_, i);
      const lanes expected = firsts | tokens_after(separators, tokens, after_separator.next());
      const lanes keys = firsts & ~load(in_array_, i);
      store(keys_, i, keys);
      store(faults_, i, (load(faults_, i) ^ expected) | (keys & ~load(quotes_, i)));
      ending_in_key |= blocks_ending_in(keys, tokens, i);
    }

    spread after_key{stretches_after(ending_in_key, ~without_tokens, carried.after_key)};
    mask sound = ~all_blocks();
    for (size_t i = 0; i < blocks; i += width) {
      const lanes expected = tokens_after(load(keys_, i), load(tokens_, i), after_key.next());
      const lanes faults = load(faults_, i) | (expected ^ (load(separators_, i) & load(is_colon, i)));
      store(faults_, i, faults);
      sound |= empty_blocks(faults, i);
    }
    if (const auto first = static_cast<size_t>(std::countr_one(sound)); first < blocks)
      note_faults(first, faults_.of[first]);
  }

  void check_single_bytes() {
    auto& word = progress_.word;
    for (mask todo = blocks_with_words_ | mask{word.size != 0}; todo != 0; todo &= todo - 1) {
      const auto i = static_cast<size_t>(std::countr_zero(todo));
      if (word.size == 0 && has_only_common_words(i))
        continue;
      if (note_faults(i, check_words(word, text_of(i), words_.of[i])))
        break;
      todo |= mask{word.size != 0} << 1 << i & all_blocks();
    }

    auto& character = progress_.character;
    for (mask todo = blocks_with_suspects_ | mask{character.is_open()}; todo != 0; todo &= todo - 1) {
      const auto i = static_cast<size_t>(std::countr_zero(todo));
      if (note_faults(i, check_characters(character, text_of(i), suspects_.of[i], escaped_.of[i])))
        break;
      todo |= mask{character.is_open()} << 1 << i & all_blocks();
    }
  }

  /// And none that may go on in the next block.
  bool has_only_common_words(size_t block) const {
    mask rest = words_.of[block];
    if (rest >> 63 != 0 || (block + 1) * block_bytes + 8 > slice_.size())
      return false;
    const char* text = slice_.data() + block * block_bytes;
    do {
      const auto start = static_cast<size_t>(std::countr_zero(rest));
      const mask past = rest + (mask{1} << start);
      const auto size = static_cast<size_t>(std::countr_zero(past)) - start;
      if (size >= 8 || !is_common_word(text + start, size))
        return false;
      rest &= past;
    } while (rest != 0);
    return true;
  }

  static std::uint64_t count(mask bits) { return static_cast<std::uint64_t>(std::popcount(bits)); }

  std::string_view text_of(size_t block) const { return slice_.substr(block * block_bytes, block_bytes); }

  state& progress_;
  std::string_view slice_;
  size_t blocks_;
  findings found_;
  mask blocks_with_words_ = 0;
  mask blocks_with_suspects_ = 0;

  class_masks classes_;
  /// The backslashes that escape a byte, and those bytes but for quotes.
  masks escapes_;
  masks escaped_;
  /// Those that are not escaped; after `sort_bytes`, only those that open a string.
  masks quotes_;
  masks quote_parity_;
  masks suspects_;

  /// These are outside strings. Words are what is left over: numbers, `true`, `false`, `null`, and mistakes.
  masks open_;
  masks close_;
  masks separators_;
  masks words_;
  /// The first bytes of all tokens.
  masks tokens_;
  masks keys_;
  /// The bytes before which the innermost open bracket is `[`.
  masks in_array_;
  /// The brackets of top-level values.
  masks outermost_;
  masks faults_;
};

} // namespace aloft::kubernetes::scan
