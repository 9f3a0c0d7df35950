#include "core/config/workspaces.hpp"

#include <algorithm>

namespace aloft {

using yaml::node;

std::string active_workspace(const config_layers& layers) {
  std::string name = default_workspace;
  const auto heed = [&](const node& layer) {
    for (const auto* key : {"workspace", "active_workspace"})
      name = layer[key].string().value_or(name);
  };
  if (layers.daemon)
    heed(*layers.daemon);
  std::ranges::for_each(layers.client_files, heed);
  heed(layers.task);
  std::ranges::for_each(layers.overrides, heed);
  return name;
}

node layer_of_workspace(const node& section) {
  node layer;
  for (auto entry : section.members) {
    if (!entry.value.is(yaml::kind::map) || entry.key.text == "budget" ||
        entry.value["disabled"].boolean().value_or(false))
      continue;
    entry.value.erase("disabled");
    layer.set(std::move(entry));
  }
  return layer;
}

std::set<std::string, std::less<>> disabled_in(const node& section) {
  std::set<std::string, std::less<>> disabled;
  for (const auto& [cloud, rules] : section.members)
    if (rules["disabled"].boolean().value_or(false))
      disabled.insert(cloud.text);
  return disabled;
}

source_file workspace_choice(std::string_view name) {
  return {"--workspace", "active_workspace: " + json_string(name)};
}

} // namespace aloft
