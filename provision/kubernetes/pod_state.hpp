#pragma once

#include "core/cluster/instance.hpp"
#include "provision/kubernetes/objects.hpp"

namespace aloft::kubernetes {

/// What a pod's own status says.
struct pod_verdict {
  aloft::instance instance;
  /// The reason names no cause: a deletion, or a pause between pulls. An earlier one is better.
  bool vague = false;
  /// The cause is to be found in the pod's events.
  bool cause_in_events = false;
};

pod_verdict judge(const pod& subject);

/// `Reason: message` of the newest event; empty if there is none.
std::string newest_event(const std::vector<event>& events);

/// The same for the newest that says why an image could not be pulled.
std::string newest_pull_error(std::vector<event> events);

} // namespace aloft::kubernetes
