#pragma once

#include "core/config/layers.hpp"

/// A workspace is a layer of config that the daemon's file keeps, and that users choose by its name.
namespace aloft {

/// The strongest `active_workspace`.
std::string active_workspace(const config_layers& layers);

/// A workspace's section as a layer, without what is no setting of a provider.
yaml::node layer_of_workspace(const yaml::node& section);

std::set<std::string, std::less<>> disabled_in(const yaml::node& section);

/// The layer that `--workspace NAME` stands for.
source_file workspace_choice(std::string_view name);

} // namespace aloft
