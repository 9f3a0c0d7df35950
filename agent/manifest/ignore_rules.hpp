#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace aloft::manifest {

/// The patterns of one ignore file.
class ignore_rules {
public:
  enum class dialect : bool {
    /// As gitignore(5) describes.
    git,
    /// The same globs, but `!` is a plain character, and only a leading `/` or `./` anchors.
    sky,
  };

  ignore_rules(std::string_view text, dialect spelling);

  /// Whether the last pattern that matches ignores the path; nothing if none does. `parts` leads from the
  /// ignore file's directory, and is not empty.
  std::optional<bool> ignores(std::span<const std::string_view> parts, bool is_directory) const;

private:
  /// `*`, or the bytes that one position accepts.
  struct symbol {
    bool is_wildcard = false;
    std::bitset<256> accepted;
  };
  /// `**`, or what one part of a path must look like.
  struct segment {
    bool is_wildcard = false;
    std::vector<symbol> symbols;
  };
  struct pattern {
    std::vector<segment> segments;
    bool negated = false;
    bool directories_only = false;
    /// It has one segment, which is for the last part of a path.
    bool by_name = false;
  };

  static std::optional<pattern> parse_line(std::string_view line, dialect spelling);
  static std::optional<std::vector<segment>> parse_glob(std::string_view glob);

  std::vector<pattern> patterns_;
};

} // namespace aloft::manifest
