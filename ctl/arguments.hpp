#pragma once

#include <map>
#include <optional>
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

/// What followed a command's name.
struct arguments {
  /// All that is no flag, exactly as typed.
  std::vector<std::string> words;
  /// As they were typed, with the flags.
  std::vector<std::string> typed;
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
