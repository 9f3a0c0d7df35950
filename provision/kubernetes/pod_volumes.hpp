#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/cluster/instance.hpp"

namespace aloft::kubernetes {

/// What shared_name calls the claim of the ephemeral volume at this position among a request's.
std::string ephemeral_claim(size_t position);

/// Adds the request's volumes to a pod's spec, after pod_config, so that the pod's user can write them.
result<void> mount_volumes(nlohmann::json& spec, const create_request& request);

} // namespace aloft::kubernetes
