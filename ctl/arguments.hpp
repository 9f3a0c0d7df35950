#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/failure.hpp"

namespace aloft::ctl {

struct option {
  /// The long name, without its dashes.
  std::string_view name;
  char letter = 0;
  /// What help calls its value; empty for a switch.
  std::string_view value;
  /// Empty for a flag of SkyPilot's that this version lacks, and refuses by name.
  std::string_view help;
};

/// The flag that the word after `word` is the value of, as in `--cluster` or `-yc`.
const option* awaiting_value(std::span<const option> options, std::string_view word);

struct placed_flag {
  std::string text;
  /// Among all that was typed.
  size_t position = 0;
  size_t words_before = 0;
};

/// How flags and words were mixed. A flag's value is neither.
struct line_shape {
  std::vector<placed_flag> flags;
  size_t word_count = 0;
  /// By a `--`.
  bool flags_ended = false;
  /// The flag at the line's end, if its value is yet to come.
  const option* awaited = nullptr;

  /// The flags that follow the word of this index.
  std::span<const placed_flag> flags_after(size_t word) const;
};

/// Takes any line, even a wrong or unfinished one.
line_shape shape_of_line(std::span<const option> options, std::span<const std::string> typed);

/// What followed a command's name.
struct arguments {
  /// All that is no flag, exactly as typed.
  std::vector<std::string> words;
  line_shape shape;
  /// The flags that were given, by their long names, with their values in order.
  std::map<std::string, std::vector<std::string>, std::less<>> flags;

  bool has(std::string_view name) const { return flags.contains(name); }
  std::vector<std::string> all(std::string_view name) const;
  /// The last, if the flag was repeated.
  std::optional<std::string> value(std::string_view name) const;
  bool wants_json() const { return value("output") == "json"; }
};

/// Flags and words may mix; after `--` all are words.
result<arguments> parse_arguments(const std::vector<option>& options, const std::vector<std::string>& typed);

} // namespace aloft::ctl
