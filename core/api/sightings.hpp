#pragma once

#include "core/api/gpus.hpp"
#include "core/api/views.hpp"

/// What `aloftctl status --k8s` shows.
namespace aloft::api {

/// A cluster of any aloft daemon, as its provider shows it.
struct sighting {
  std::string name;
  /// Judged by its nodes alone: `provisioning`, `up`, `degraded` or `terminating`.
  cluster_state state = cluster_state::provisioning;
  std::optional<std::string> reason;
  std::string context;
  std::string namespace_;
  std::string resources;
  std::vector<std::string> pods;
  std::optional<timestamp> launched_at;
  /// The identity of the daemon that made it, and its id there.
  std::string owner;
  std::string id;
  /// Whether that is the daemon that answers.
  bool is_ours = false;
  /// Known if it is, and has a record of the cluster.
  std::optional<std::string> user;
};
ALOFT_FIELDS(sighting, name, state, reason, context, namespace_, resources, pods, launched_at, owner, id,
             is_ours, user)

/// The reply of `GET /v1/sightings`.
struct sighting_report {
  std::vector<sighting> clusters;
  std::vector<silent_context> failures;
  /// What was left out, and why.
  std::vector<std::string> notices;
};
ALOFT_FIELDS(sighting_report, clusters, failures, notices)

} // namespace aloft::api
