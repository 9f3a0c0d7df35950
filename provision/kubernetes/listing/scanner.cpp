#include "provision/kubernetes/listing/scanner.hpp"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include "provision/kubernetes/listing/scanner_kernel.hpp"

namespace aloft::kubernetes::scan {
namespace {

struct portable {
  using lanes [[gnu::vector_size(16)]] = mask;

  static mask top_bits(lanes some) { return some[0] >> 63 | some[1] >> 63 << 1; }

  static void classify(const char* text, class_masks& out, size_t block) {
    // Each bit of the class has 16 bits of a word to itself, so that one shift files them all.
    static constexpr auto spaced_classes = [] {
      std::array<mask, 256> all{};
      for (size_t byte = 0; byte < all.size(); ++byte)
        for (size_t bit = 0; bit < 4; ++bit)
          all[byte] |= (mask{class_of(static_cast<unsigned char>(byte))} >> bit & 1) << 16 * bit;
      return all;
    }();
    for (auto& each : out)
      each.of[block] = 0;
    for (size_t start = 0; start < block_bytes; start += 16) {
      mask bits = 0;
      for (size_t i = 0; i < 16; ++i)
        bits |= spaced_classes[static_cast<unsigned char>(text[start + i])] << i;
      for (size_t bit = 0; bit < 4; ++bit)
        out[bit].of[block] |= (bits >> 16 * bit & 0xffff) << start;
    }
  }
};

bool is_number(std::string_view text) {
  const auto take = [&](char one, char other) {
    const bool is_there = text.starts_with(one) || text.starts_with(other);
    text.remove_prefix(is_there ? 1 : 0);
    return is_there;
  };
  const auto take_digits = [&] {
    const size_t before = text.size();
    while (!text.empty() && text.front() >= '0' && text.front() <= '9')
      text.remove_prefix(1);
    return text.size() < before;
  };
  take('-', '-');
  if (!take('0', '0') && !take_digits())
    return false;
  if (take('.', '.') && !take_digits())
    return false;
  if (take('e', 'E')) {
    take('+', '-');
    return take_digits() && text.empty();
  }
  return text.empty();
}

bool is_word(std::string_view text) {
  return text == "true" || text == "false" || text == "null" || is_number(text);
}

bool is_hex_digit(unsigned char c) {
  return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'f');
}

/// By the Unicode standard's table of well-formed sequences, which leaves out overlong forms and surrogates.
bool begin_utf8(open_character& character, unsigned char lead) {
  character.utf8_bytes = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
  character.lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  character.highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  return lead >= 0xc2 && lead <= 0xf4;
}

bool take_byte(open_character& character, unsigned char c, bool is_escaped) {
  if (character.hex_digits != 0) {
    --character.hex_digits;
    return is_hex_digit(c);
  }
  if (character.utf8_bytes != 0) {
    const bool fits = c >= character.lowest && c <= character.highest;
    character = {.utf8_bytes = static_cast<std::uint8_t>(character.utf8_bytes - 1)};
    return fits;
  }
  if (!is_escaped)
    return begin_utf8(character, c);
  character.hex_digits = c == 'u' ? 4 : 0;
  return std::string_view{"nu\\/bfrt"}.contains(static_cast<char>(c));
}

} // namespace

void drop_escaped_backslashes(masks& backslashes, size_t blocks) {
  mask before = backslashes.lead[3];
  for (size_t i = 0; i < blocks; ++i) {
    mask rest = backslashes.of[i] & ~(before >> 63);
    for (before = 0; rest != 0;) {
      const mask first = rest & -rest;
      before |= first;
      rest &= ~(first | first << 1);
    }
    backslashes.of[i] = before;
  }
}

mask check_words(open_word& word, std::string_view block, mask words) {
  // A fault is put on the byte after its word, which is in this block however the word was cut.
  size_t start = word.size != 0 ? 0 : static_cast<size_t>(std::countr_zero(words));
  while (start < block.size()) {
    const auto size = static_cast<size_t>(std::countr_one(words >> start));
    const size_t end = start + size;
    std::string_view letters{block.data() + start, size};
    if (word.size != 0 || end == block.size()) {
      if (const size_t room = word.letters.size() - word.size; size > room)
        return mask{1} << (start + room);
      std::ranges::copy(letters, word.letters.begin() + word.size);
      word.size += size;
      if (end == block.size())
        break;
      letters = {word.letters.data(), word.size};
      word.size = 0;
    }
    if (!is_word(letters))
      return mask{1} << end;
    start = end + static_cast<size_t>(std::countr_zero(words >> end));
  }
  return 0;
}

mask check_characters(open_character& character, std::string_view block, mask suspects, mask escaped) {
  for (size_t at = 0; at < block.size(); ++at) {
    if (!character.is_open()) {
      if (suspects >> at == 0)
        break;
      at += static_cast<size_t>(std::countr_zero(suspects >> at));
    }
    if (!take_byte(character, static_cast<unsigned char>(block[at]), (escaped >> at & 1) != 0))
      return mask{1} << at;
  }
  return 0;
}

findings run_portable(state& progress, std::string_view slice, bracket* found) {
  return kernel<portable>::run(progress, slice, found);
}

std::vector<implementation> implementations() {
  std::vector<implementation> usable;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
      __builtin_cpu_supports("popcnt"))
    usable.push_back({"avx2", run_avx2});
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMD) != 0 && std::endian::native == std::endian::little)
    usable.push_back({"neon", run_neon});
#endif
  usable.push_back({"portable", run_portable});
  return usable;
}

} // namespace aloft::kubernetes::scan
