#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

/// Checks that a stream is a sequence of JSON objects, and says where its outer brackets are. It keeps a few
/// words between slices, and none of the text.
namespace aloft::kubernetes::scan {

constexpr size_t block_bytes = 64;
/// A word has a bit for each of its blocks.
constexpr size_t slice_bytes = 64 * block_bytes;
/// One bit of a word for each level. A pod's managed fields reach about 20.
constexpr unsigned max_depth = 63;

/// In one word, which is written with one store.
class bracket {
public:
  static constexpr size_t max_offset = (size_t{1} << 24) - 1;

  bracket() = default;
  bracket(size_t offset, size_t depth, size_t opens)
      : bits_{static_cast<std::uint32_t>((offset << 8) + depth * 2 + opens)} {}

  size_t offset() const { return bits_ >> 8; }
  /// 1 for the brackets of a top-level value.
  unsigned depth() const { return bits_ >> 1 & 0x7f; }
  bool opens() const { return (bits_ & 1) != 0; }

private:
  std::uint32_t bits_;
};

/// A number, `true`, `false` or `null` that a block ended in.
struct open_word {
  std::array<char, 128> letters{};
  size_t size = 0;
};

/// What is still owed of a `\u` escape or of a UTF-8 character.
struct open_character {
  std::uint8_t hex_digits = 0;
  std::uint8_t utf8_bytes = 0;
  std::uint8_t lowest = 0x80;
  std::uint8_t highest = 0xbf;

  bool is_open() const { return hex_digits != 0 || utf8_bytes != 0; }
};

/// What one block hands to the next. The flags are 0 or 1.
struct carries {
  std::uint64_t is_escaped = 0;
  std::uint64_t in_string = 0;
  std::uint64_t after_open_or_comma = 0;
  std::uint64_t after_separator = 0;
  std::uint64_t after_key = 0;
  /// The bit of each depth is set while a `[` is open there.
  std::uint64_t arrays = 0;
  std::uint64_t depth = 0;
};

struct state {
  /// Deeper brackets are not reported. At least 1.
  unsigned reported_depth = 1;
  carries carried;
  open_word word;
  open_character character;
};

struct findings {
  size_t brackets = 0;
  /// The offset of the first byte that cannot be JSON. Brackets from there on mean nothing, nor does the
  /// state.
  std::optional<size_t> fault;
  /// Whether that byte is wrong only by its depth.
  bool is_too_deep = false;
};

/// `slice` has at most `slice_bytes`, and `found` has room for a bracket for each of them.
using function = findings (*)(state& progress, std::string_view slice, bracket* found);

struct implementation {
  std::string_view name;
  function run;
};

/// Those that this processor can run, the fastest first. All give the same results.
std::vector<implementation> implementations();

} // namespace aloft::kubernetes::scan
