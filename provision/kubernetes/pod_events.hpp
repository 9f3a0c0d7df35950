#pragma once

#include "core/cluster/instance.hpp"
#include "provision/kubernetes/objects.hpp"

/// What events say of pods that their status does not.
namespace aloft::kubernetes {

/// `Reason: message`, fit for a terminal.
std::string explained(std::string_view reason, std::string_view message);

/// The same of the newest event; empty if there is none.
std::string newest_event(const std::vector<event>& events);

/// The same for the newest that says why an image could not be pulled.
std::string newest_pull_error(std::vector<event> events);

/// Takes in what an autoscaler has said of a pod that has no room. The events may be any pods'.
void add_scaling(instance& waiting, const std::vector<event>& events);

struct departure {
  /// Its reason is empty if no event says that it was stopped.
  aloft::instance instance;
  /// Where it ran, if that is known.
  std::string node;
};

/// The pods that have events and names like aloft's, and are not among `listed`.
std::vector<departure> departures_in(const std::vector<event>& events, const std::vector<instance>& listed);

/// Those whose end can be explained, by these events of nodes too.
std::vector<instance> explain_departures(std::vector<departure> departures,
                                         const std::vector<event>& of_nodes);

} // namespace aloft::kubernetes
