#include "agent/manifest/ignore_rules.hpp"

#include <algorithm>
#include <utility>

#include "core/base/text.hpp"

namespace aloft::manifest {
namespace {

using namespace std::string_view_literals;
using byte_set = std::bitset<256>;

/// Each class as pairs of its ranges' ends.
constexpr std::pair<std::string_view, std::string_view> named_classes[] = {
    {"alnum", "09AZaz"},   {"alpha", "AZaz"},       {"blank", "  \t\t"}, {"cntrl", "\0\x1f\x7f\x7f"sv},
    {"digit", "09"},       {"graph", "!~"},         {"lower", "az"},     {"print", " ~"},
    {"punct", "!/:@[`{~"}, {"space", "  \t\n\r\r"}, {"upper", "AZ"},     {"xdigit", "09AFaf"}};

bool consume(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  text.remove_prefix(found ? prefix.size() : 0);
  return found;
}

/// The next byte, with any backslash before it.
std::optional<unsigned char> take_literal(std::string_view& text) {
  consume(text, "\\");
  if (text.empty())
    return std::nullopt;
  const auto byte = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  return byte;
}

void add_range(byte_set& bytes, unsigned char first, unsigned char last) {
  for (unsigned byte = first; byte <= last; ++byte)
    bytes.set(byte);
}

bool add_class(byte_set& bytes, std::string_view wanted) {
  for (const auto& [name, ranges] : named_classes) {
    if (name != wanted)
      continue;
    for (size_t i = 0; i < ranges.size(); i += 2)
      add_range(bytes, ranges[i], ranges[i + 1]);
    return true;
  }
  return false;
}

/// What follows a `[`, up to and with its `]`.
std::optional<byte_set> take_bracket(std::string_view& text) {
  const bool negated = consume(text, "!") || consume(text, "^");
  byte_set bytes;
  // A `]` that comes first stands for itself.
  do {
    const auto close = text.find(']');
    if (text.starts_with("[:") && close != std::string_view::npos && close > 2 && text[close - 1] == ':') {
      if (!add_class(bytes, text.substr(2, close - 3)))
        return std::nullopt;
      text.remove_prefix(close + 1);
      continue;
    }
    const auto first = take_literal(text);
    const auto last = !text.starts_with("-]") && consume(text, "-") ? take_literal(text) : first;
    if (!first || !last)
      return std::nullopt;
    bytes.set(*first);
    add_range(bytes, *first, *last);
  } while (!consume(text, "]"));
  return negated ? ~bytes : bytes;
}

std::string_view without_trailing_spaces(std::string_view line) {
  size_t end = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\\')
      end = ++i + 1;
    else if (line[i] != ' ')
      end = i + 1;
  }
  return line.substr(0, end);
}

/// Matches bytes against symbols, and parts against segments. Going back only to the latest wildcard is
/// enough, and keeps the time polynomial.
template <class Pattern, class Items, class Accepts>
bool matches(const Pattern& pattern, const Items& items, const Accepts& accepts) {
  size_t at = 0;
  std::optional<size_t> after_wildcard;
  size_t swallowed_to = 0;
  for (size_t item = 0; item < items.size();) {
    if (at < pattern.size() && pattern[at].is_wildcard) {
      after_wildcard = ++at;
      swallowed_to = item;
    } else if (at < pattern.size() && accepts(pattern[at], items[item])) {
      ++at;
      ++item;
    } else if (after_wildcard) {
      at = *after_wildcard;
      item = ++swallowed_to;
    } else {
      return false;
    }
  }
  return std::all_of(pattern.begin() + at, pattern.end(), [](const auto& rest) { return rest.is_wildcard; });
}

} // namespace

ignore_rules::ignore_rules(std::string_view text, dialect spelling) {
  consume(text, "\xEF\xBB\xBF");
  for (const auto line : split(text, '\n'))
    if (auto parsed = parse_line(line, spelling))
      patterns_.push_back(std::move(*parsed));
}

std::optional<ignore_rules::pattern> ignore_rules::parse_line(std::string_view line, dialect spelling) {
  if (line.ends_with('\r'))
    line.remove_suffix(1);
  line = spelling == dialect::git ? without_trailing_spaces(line) : trim(line);
  if (line.starts_with('#'))
    return std::nullopt;

  pattern rule;
  rule.negated = spelling == dialect::git && consume(line, "!");
  rule.directories_only = line.ends_with('/');
  line.remove_suffix(rule.directories_only ? 1 : 0);
  const bool anchored = consume(line, "/") || (spelling == dialect::sky && consume(line, "./"));
  rule.by_name = !anchored && !line.contains('/');
  auto segments = parse_glob(line);
  if (line.empty() || !segments)
    return std::nullopt;
  rule.segments = std::move(*segments);
  if (spelling == dialect::sky && !anchored && !rule.by_name)
    rule.segments.insert(rule.segments.begin(), segment{.is_wildcard = true});
  return rule;
}

/// Nothing for a malformed glob, which git lets match nothing.
std::optional<std::vector<ignore_rules::segment>> ignore_rules::parse_glob(std::string_view glob) {
  std::vector<segment> segments(1);
  while (!glob.empty()) {
    auto& symbols = segments.back().symbols;
    if (consume(glob, "/") || consume(glob, "\\/")) {
      segments.emplace_back();
    } else if (consume(glob, "*")) {
      symbols.push_back({.is_wildcard = true});
    } else if (consume(glob, "?")) {
      symbols.push_back({.accepted = ~byte_set{}});
    } else if (consume(glob, "[")) {
      const auto bytes = take_bracket(glob);
      if (!bytes)
        return std::nullopt;
      symbols.push_back({.accepted = *bytes});
    } else if (const auto byte = take_literal(glob)) {
      symbols.push_back({.accepted = byte_set{}.set(*byte)});
    } else {
      return std::nullopt;
    }
  }
  for (auto& [is_wildcard, symbols] : segments)
    is_wildcard = symbols.size() >= 2 && std::all_of(symbols.begin(), symbols.end(),
                                                     [](const symbol& one) { return one.is_wildcard; });
  // `a/**` is all inside `a`, but not `a` itself.
  if (segments.back().is_wildcard)
    segments.insert(segments.end() - 1, segment{.symbols = {{.is_wildcard = true}}});
  return segments;
}

std::optional<bool> ignore_rules::ignores(std::span<const std::string_view> parts, bool is_directory) const {
  const auto accepts_part = [](const segment& expected, std::string_view part) {
    return matches(expected.symbols, part, [](const symbol& one, char byte) {
      return one.accepted[static_cast<unsigned char>(byte)];
    });
  };
  for (auto rule = patterns_.rbegin(); rule != patterns_.rend(); ++rule)
    if ((is_directory || !rule->directories_only) &&
        matches(rule->segments, rule->by_name ? parts.last(1) : parts, accepts_part))
      return !rule->negated;
  return std::nullopt;
}

} // namespace aloft::manifest
