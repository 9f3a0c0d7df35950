#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/cluster/instance.hpp"

namespace aloft::kubernetes {

/// Adds the request's volumes to a pod's spec, after pod_config, so that the pod's user can write them.
result<void> mount_volumes(nlohmann::json& spec, const create_request& request);

} // namespace aloft::kubernetes
