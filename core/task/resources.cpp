#include "core/task/resources.hpp"

#include <algorithm>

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

std::vector<port_range> merged(std::vector<port_range> ports, const std::vector<port_range>& more) {
  ports.insert(ports.end(), more.begin(), more.end());
  std::ranges::sort(ports);
  std::vector<port_range> all;
  for (const auto& range : ports) {
    if (!all.empty() && range.first <= all.back().last + 1)
      all.back().last = std::max(all.back().last, range.last);
    else
      all.push_back(range);
  }
  return all;
}

std::string to_string(const std::vector<port_range>& ports) {
  std::string out;
  for (const auto& [first, last] : ports)
    out +=
        fmt::format("{}{}{}", out.empty() ? "" : ", ", first, first == last ? "" : fmt::format("-{}", last));
  return out;
}

} // namespace aloft
