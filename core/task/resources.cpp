#include "core/task/resources.hpp"

#include <fmt/core.h>

namespace aloft {

std::string to_string(const infra& place) {
  const auto part = [](const std::string& name) { return name.empty() ? "*" : name; };
  auto out = part(place.cloud);
  if (!place.region.empty() || !place.zone.empty())
    out += '/' + part(place.region);
  if (!place.zone.empty())
    out += '/' + place.zone;
  return out;
}

std::string to_string(const accelerator_request& wanted) {
  if (!wanted.memory_gib)
    return fmt::format("{}:{}", wanted.name, wanted.count);
  return fmt::format("{}{}{}GB{}:{}", wanted.manufacturer, wanted.manufacturer.empty() ? "" : ":",
                     wanted.memory_gib->value, wanted.memory_gib->kind == bound::at_least ? "+" : "",
                     wanted.count);
}

} // namespace aloft
