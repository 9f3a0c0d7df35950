#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/config/config.hpp"
#include "provision/kubernetes/node_rules.hpp"

/// `network_tier: best`: which fabric a cluster's nodes have, and what a pod needs to use it.
namespace aloft::kubernetes {

enum class fabric_kind {
  nebius,
  together,
  coreweave,
  oci,
  aws_efa,
  gke_tcpx,
  gke_tcpxo,
  gke_rdma_a3,
  gke_rdma_a4
};

struct fabric {
  fabric_kind kind;
  /// Tells the nodes that have it; empty if all do, or a resource does.
  node_term nodes;
  /// The resource under which nodes offer its devices, if they do, and the pod's share.
  std::string resource;
  std::int64_t devices = 0;
};

/// That of the first node which has one, and room for a pod with that many accelerators.
std::optional<fabric> fabric_of(const std::vector<const node_summary*>& nodes, const std::string& resource,
                                std::int64_t amount);

/// That of the nodes which an autoscaler would add to these for a model.
std::optional<fabric> fabric_to_expect(autoscaler_kind autoscaler, std::string_view model,
                                       const std::vector<const node_summary*>& nodes);

/// Comes before pod_config, which can thus change any of it.
void attach_fabric(nlohmann::json& pod, const fabric& network);

} // namespace aloft::kubernetes
