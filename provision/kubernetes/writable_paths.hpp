#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/cluster/instance.hpp"

namespace aloft::kubernetes {

/// Mounts over each path a copy that the pod's user owns. What is on a volume already is left to that one.
result<void> make_writable(nlohmann::json& spec, std::vector<writable_path> paths);

} // namespace aloft::kubernetes
