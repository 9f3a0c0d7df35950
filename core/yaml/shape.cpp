#include "core/yaml/shape.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::yaml {
namespace {

/// Edits from one to the other; swapping two neighbours is one.
size_t distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  auto last = before;
  auto row = before;
  std::iota(row.begin(), row.end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], before[j - 2] + 1);
    }
  }
  return row.back();
}

std::string alternatives(std::vector<std::string> names) {
  if (names.size() < 2)
    return join(names, "");
  const auto last = std::move(names.back());
  names.pop_back();
  return join(names, ", ") + " or " + last;
}

std::string describe(const shape& wanted) {
  constexpr std::pair<kind, std::string_view> nouns[] = {
      {kind::string, "a string"}, {kind::integer, "a whole number"},
      {kind::real, "a number"},   {kind::list, "a list"},
      {kind::map, "a map"},       {kind::boolean, "true or false"}};
  std::vector<std::string> names;
  for (const auto& [type, noun] : nouns)
    if (wanted.allows(type) && !(type == kind::integer && wanted.allows(kind::real)))
      names.emplace_back(noun);
  return alternatives(std::move(names));
}

const shape* shape_of_key(const shape& map, std::string_view key) {
  for (const auto* part = &map; part; part = part->base)
    for (const auto& known : std::span{part->fields, part->field_count})
      if (has_word(known.keys, key))
        return &known.value;
  return nullptr;
}

std::string keys_of(const shape& map) {
  std::vector<std::string> keys;
  for (const auto* part = &map; part; part = part->base)
    for (const auto& known : std::span{part->fields, part->field_count})
      keys.emplace_back(known.keys);
  return join(keys, " ");
}

result<void> check_members(const node& map, const shape& wanted, const std::string& path,
                           std::string_view name) {
  for (const auto& [key, value] : map.members) {
    const auto* known = shape_of_key(wanted, key.text);
    if (!known && !wanted.values)
      return refuse(key.at, fmt::format("unknown key {} in {}", key.shown(), name),
                    suggest(key.text, keys_of(wanted)));
    if (known && !value)
      continue;
    const auto step = printable(key.written.empty() ? key.text : key.written);
    ALOFT_TRY(check(value, known ? *known : *wanted.values, path.empty() ? step : path + '.' + step));
  }
  if (!wanted.required.empty())
    for (const auto key : split(wanted.required, ' '))
      if (!map[key])
        return refuse(map.at, fmt::format("{} needs the key \"{}\"", name, key));
  return {};
}

} // namespace

result<void> check(const node& value, const shape& wanted, const std::string& path, std::string_view whole) {
  if (&wanted == &anything || value.incomplete)
    return {};
  const std::string_view name = path.empty() ? whole : path;
  if (!wanted.allows(value.type)) {
    const bool needs_quotes = wanted.allows(kind::string) && !value.written.empty();
    const bool has_quotes =
        value.is(kind::string) && value.written.empty() && wanted.allows(plain_node(value.text, {}).type);
    return refuse(value.at, fmt::format("{} must be {}", name, describe(wanted)),
                  needs_quotes ? "put the value in quotes"
                  : has_quotes ? "remove the quotes"
                               : "");
  }
  if (value.is(kind::string) && !wanted.words.empty()) {
    const bool known = wanted.exact_case ? has_word(wanted.words, value.text)
                                         : has_word(to_lower(wanted.words), to_lower(value.text));
    if (!known)
      return refuse(value.at, fmt::format("{} cannot be {}", name, value.shown()),
                    suggest(value.text, wanted.words));
  }
  // Written so that a NaN fails.
  const bool in_range = value.number >= wanted.least && value.number <= wanted.most;
  if ((value.is(kind::integer) || value.is(kind::real)) && !in_range)
    return refuse(value.at, wanted.least == anything.least
                                ? fmt::format("{} must be finite", name)
                                : fmt::format("{} must be from {} to {}", name, wanted.least, wanted.most));
  for (size_t i = 0; wanted.items && i < value.items.size(); ++i)
    ALOFT_TRY(check(value.items[i], *wanted.items, fmt::format("{}[{}]", name, i)));
  return value.is(kind::map) ? check_members(value, wanted, path, name) : result<void>{};
}

bool has_word(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const auto first = words.substr(0, words.find(' '));
    if (first == word)
      return true;
    words.remove_prefix(std::min(first.size() + 1, words.size()));
  }
  return false;
}

std::string suggest(std::string_view word, std::string_view words) {
  const auto typed = to_lower(word.substr(0, 64));
  std::vector<std::string> offered;
  std::string_view nearest;
  size_t least = typed.size() / 3 + 2;
  for (const auto candidate : split(words, ' ')) {
    // SkyPilot's internal keys are accepted, but not advertised.
    if (candidate.starts_with('_'))
      continue;
    offered.emplace_back(candidate);
    if (const auto edits = distance(typed, to_lower(candidate)); edits < least && edits < candidate.size()) {
      least = edits;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "use " + alternatives(std::move(offered))
                         : fmt::format("did you mean \"{}\"?", nearest);
}

} // namespace aloft::yaml
