#pragma once

#include <string>
#include <vector>

#include <simdjson.h>

#include "core/json/json.hpp"

namespace aloft::kubernetes {

/// A part of what a user wrote, any of which may be missing.
using loose_json = simdjson::simdjson_result<simdjson::dom::element>;

/// YAML reads a name such as `2024` as a number, so every scalar counts as text.
inline std::string text_of(const loose_json& value) {
  simdjson::dom::element element;
  if (loose_json{value}.get(element) != simdjson::SUCCESS || element.is_null())
    return {};
  std::string_view text;
  return element.get(text) == simdjson::SUCCESS ? json_string_bytes(text) : simdjson::minify(element);
}

inline std::vector<loose_json> items_of(const loose_json& value) {
  std::vector<loose_json> items;
  if (simdjson::dom::array array; value.get(array) == simdjson::SUCCESS)
    for (const auto item : array)
      items.emplace_back(simdjson::dom::element{item});
  return items;
}

} // namespace aloft::kubernetes
