#pragma once

#include "core/yaml/node.hpp"

namespace aloft::yaml {

/// What a copy costs: its values, of which a long text counts as several.
inline size_t values_in(const node& value) {
  size_t total = 1 + value.text.size() / sizeof(node);
  for (const auto& item : value.items)
    total += values_in(item);
  for (const auto& entry : value.members)
    total += values_in(entry.key) + values_in(entry.value);
  return total;
}

} // namespace aloft::yaml
