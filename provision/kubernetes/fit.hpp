#pragma once

#include "provision/kubernetes/placement.hpp"
#include "provision/kubernetes/pod_needs.hpp"

namespace aloft::kubernetes {

/// Best first.
enum class room {
  /// As far as can be told: what other pods hold of CPU and memory is not known.
  enough,
  /// Once pods that are being deleted have gone.
  soon,
  /// Other pods hold the accelerators.
  taken,
  /// The nodes that it needs are cordoned, tainted, not ready, or offer none of their accelerators.
  unavailable,
  /// Not even if all nodes were empty and available.
  none,
};

struct fit {
  kubernetes::room room = room::enough;
  /// What is missing.
  failure why;
  /// If it is taken: the nodes where a pod could go.
  std::vector<std::string> nodes;
};

/// Whether `count` such pods could be scheduled now. It never finds less room than the scheduler would,
/// other than by preempting.
fit assess_fit(const gpu_ledger& cluster, const pod_placement& placement, const pod_needs& needs,
               size_t count);

} // namespace aloft::kubernetes
