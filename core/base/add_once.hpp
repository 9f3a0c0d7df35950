#pragma once

#include <algorithm>
#include <type_traits>
#include <vector>

namespace aloft {

/// Appends `item` unless an equal one is there. For short lists whose order matters.
template <class Item>
void add_once(std::vector<Item>& items, std::type_identity_t<Item> item) {
  if (std::ranges::find(items, item) == items.end())
    items.push_back(std::move(item));
}

} // namespace aloft
