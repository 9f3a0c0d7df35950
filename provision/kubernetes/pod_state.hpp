#pragma once

#include "core/cluster/instance.hpp"
#include "provision/kubernetes/pod_events.hpp"

namespace aloft::kubernetes {

/// What a pod's own status says.
struct pod_verdict {
  aloft::instance instance;
  /// The reason names no cause: a deletion, or a pause between pulls. An earlier one is better.
  bool vague = false;
  /// The cause is to be found in the pod's events.
  bool cause_in_events = false;
};

/// Whether a retry may clear what keeps a container from starting.
bool is_passing_error(std::string_view message);

pod_verdict judge(const pod& subject);

} // namespace aloft::kubernetes
