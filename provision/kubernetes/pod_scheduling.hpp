#pragma once

#include <nlohmann/json_fwd.hpp>

#include "provision/kubernetes/pod_spec.hpp"

/// The parts of a pod that speak to the scheduler, an autoscaler or a queue.
namespace aloft::kubernetes {

/// These two come before pod_config, which can add to them.
void state_preferences(nlohmann::json& pod, const create_request& request, const pod_details& details,
                       const pod_placement& placement);
void join_queue(nlohmann::json& pod, const pod_details& details, const pod_group& group);

/// Comes after pod_config, which can narrow the choice of nodes and never widen it.
result<void> require_nodes(nlohmann::json& spec, const std::vector<node_rule>& rules);

} // namespace aloft::kubernetes
