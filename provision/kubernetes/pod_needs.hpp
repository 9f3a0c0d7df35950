#pragma once

#include <optional>

#include "provision/kubernetes/node_rules.hpp"

namespace aloft::kubernetes {

/// What the scheduler reads in a pod. Where it says less, it errs towards a pod that fits.
struct pod_needs {
  /// In the units of node_summary::allocatable.
  std::map<std::string, std::int64_t> requests;
  node_term selector;
  /// Any of these will do, unless there are none.
  std::vector<node_term> affinity;
  std::vector<toleration> tolerations;
  /// A queue, a gate or another scheduler decides where and when it runs.
  bool is_placed_by_others = false;
  /// Known only once the API server has admitted it.
  std::int64_t priority = 0;
  bool may_preempt = true;
};

/// Nothing for what does not have the shape of a pod, which is the API server's to refuse.
std::optional<pod_needs> read_needs(std::string_view pod_json);

} // namespace aloft::kubernetes
