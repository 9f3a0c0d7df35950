#pragma once

#include "core/yaml/node.hpp"

namespace aloft::schema {

/// Checks the keys and types of one layer of config.yaml.
result<void> check_config(const yaml::node& layer);

/// The same for a task's `config`, which may hold only some of the keys, and `hooks`.
result<void> check_task_config(const yaml::node& layer);

} // namespace aloft::schema
