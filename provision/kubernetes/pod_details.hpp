#pragma once

#include "core/config/config.hpp"

namespace aloft::kubernetes {

/// What an offer keeps for its create, beyond its own fields. It is stored.
struct pod_details {
  std::optional<int> ephemeral_storage_gib;
  /// Empty for a pod with no token.
  std::string service_account;
  /// Objects, weakest first.
  std::vector<raw_json> custom_metadata;
  std::vector<raw_json> pod_configs;
  port_mode ports = port_mode::loadbalancer;
  std::optional<autoscaler_kind> autoscaler;
  /// A LocalQueue of Kueue's, or empty.
  std::string queue;
  /// GKE's Dynamic Workload Scheduler.
  bool dws = false;
  std::optional<std::chrono::seconds> max_run_duration;
  /// The limits as a multiple of the requests; 0 sets none.
  double limit_factor = 0;
  allowed_nodes nodes;
  bool fast_network = false;
};
ALOFT_FIELDS(pod_details, ephemeral_storage_gib, service_account, custom_metadata, pod_configs, ports,
             autoscaler, queue, dws, max_run_duration, limit_factor, nodes, fast_network)

raw_json write_details(const pod_details& details);
result<pod_details> read_details(const raw_json& stored);

} // namespace aloft::kubernetes
