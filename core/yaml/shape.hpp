#pragma once

#include <limits>
#include <string_view>

#include "core/yaml/node.hpp"

/// Constant tables that say what a file may hold. A set of words is one string, with spaces between them.
namespace aloft::yaml {

struct field;

struct shape {
  /// One bit for each kind that is allowed.
  unsigned kinds = 0;
  /// If any, all that a string may be, in any case unless `exact_case`.
  std::string_view words;
  bool exact_case = false;
  double least = -std::numeric_limits<double>::max();
  double most = std::numeric_limits<double>::max();
  /// What a list holds; anything if null.
  const shape* items = nullptr;
  /// A map's keys, beside those of `base`. A null value counts as absent.
  const field* fields = nullptr;
  size_t field_count = 0;
  const shape* base = nullptr;
  std::string_view required;
  /// What any other key holds. If null, such a key is an error.
  const shape* values = nullptr;

  constexpr bool allows(kind type) const { return (kinds >> static_cast<unsigned>(type) & 1U) != 0; }
};

struct field {
  /// Words: keys that share a shape.
  std::string_view keys;
  shape value;
};

constexpr shape any(kind type) {
  return {.kinds = 1U << static_cast<unsigned>(type)};
}

/// `left`, or also `right`, which must be of other kinds. Only `left` can describe a map.
constexpr shape operator|(shape left, const shape& right) {
  left.kinds |= right.kinds;
  if (right.allows(kind::string)) {
    left.words = right.words;
    left.exact_case = right.exact_case;
  }
  if (right.allows(kind::integer)) {
    left.least = right.least;
    left.most = right.most;
  }
  if (right.allows(kind::list))
    left.items = right.items;
  return left;
}

constexpr shape within(shape numeric, double least, double most = std::numeric_limits<int>::max()) {
  numeric.least = least;
  numeric.most = most;
  return numeric;
}

constexpr shape one_of(std::string_view words) {
  return {.kinds = any(kind::string).kinds, .words = words};
}

constexpr shape exactly_one_of(std::string_view words) {
  return {.kinds = any(kind::string).kinds, .words = words, .exact_case = true};
}

/// These keep the address of their arguments, so they take named constants.
constexpr shape list_of(const shape& items) {
  return {.kinds = any(kind::list).kinds, .items = &items};
}

constexpr shape map_of(const shape& values) {
  return {.kinds = any(kind::map).kinds, .values = &values};
}

template <size_t Count>
constexpr shape record(const field (&fields)[Count], std::string_view required = {}) {
  return {.kinds = any(kind::map).kinds, .fields = fields, .field_count = Count, .required = required};
}

template <size_t Count>
constexpr shape extend(const shape& base, const field (&fields)[Count]) {
  return {.kinds = any(kind::map).kinds, .fields = fields, .field_count = Count, .base = &base};
}

inline constexpr shape anything{.kinds = ~0U};
inline constexpr shape nothing = any(kind::null);
inline constexpr shape text = any(kind::string);
inline constexpr shape boolean = any(kind::boolean);
inline constexpr shape integer = any(kind::integer);
inline constexpr shape number = integer | any(kind::real);
inline constexpr shape count = within(integer, 0);
inline constexpr shape positive = within(integer, 1);
inline constexpr shape measure = within(number, 0);
inline constexpr shape texts = list_of(text);
inline constexpr shape text_map = map_of(text);
inline constexpr shape any_map = map_of(anything);

/// `path` is what messages call the value, such as `resources.autostop`; `whole` is what they call it if
/// the path is empty. They quote no value but a string that must be one of some words.
result<void> check(const node& value, const shape& wanted, const std::string& path,
                   std::string_view whole = {});

bool has_word(std::string_view words, std::string_view word);

/// `did you mean "x"?` if one of `words` is near `word`; else a list of them.
std::string suggest(std::string_view word, std::string_view words);

} // namespace aloft::yaml
