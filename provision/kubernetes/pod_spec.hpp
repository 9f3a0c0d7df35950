#pragma once

#include <set>

#include "core/cluster/instance.hpp"
#include "provision/kubernetes/objects.hpp"
#include "provision/kubernetes/placement.hpp"

namespace aloft::kubernetes {

/// An emptyDir in every pod, for the agent and its state.
constexpr auto agent_root = "/.aloft";

/// The pods that Kueue admits together.
struct pod_group {
  std::string name;
  std::string size;
};

/// What a pod's spec takes from the cluster as it is.
struct pod_plan {
  pod_placement placement;
  bool has_nvidia_runtime = false;
  pod_group group;
  /// Annotations.
  string_map notes;
};

struct pod_specs {
  /// JSON, in the order of the request's node names.
  std::vector<std::string> pods;
  /// The fields that the user set and that are aloft's to decide, such as `spec.restartPolicy`.
  std::set<std::string> overruled;
};

result<pod_specs> build_pods(const create_request& request, const std::string& owner, const pod_plan& plan);

} // namespace aloft::kubernetes
