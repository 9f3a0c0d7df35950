#pragma once

#include "core/cluster/instance.hpp"
#include "core/config/config.hpp"
#include "provision/kubernetes/gpu_labels.hpp"

namespace aloft::kubernetes {

/// An emptyDir in every pod, for the agent and its state.
constexpr auto agent_root = "/.aloft";

/// What an offer keeps for its create, beyond its own fields.
struct pod_details {
  std::optional<int> ephemeral_storage_gib;
  /// Empty for a pod with no token.
  std::string service_account;
  /// Objects, weakest first.
  std::vector<raw_json> custom_metadata;
  std::vector<raw_json> pod_configs;
  port_mode ports = port_mode::loadbalancer;
};

raw_json write_details(const pod_details& details);

struct pod_specs {
  /// JSON, in the order of the request's node names.
  std::vector<std::string> pods;
  /// The fields that the user set and that are aloft's to decide, such as `spec.restartPolicy`.
  std::set<std::string> overruled;
};

/// `gpus` matters only if the offer has an accelerator.
result<pod_specs> build_pods(const create_request& request, const std::string& owner,
                             const gpu_placement& gpus);

} // namespace aloft::kubernetes
