#pragma once

#include <optional>

#include "core/api/gpus.hpp"
#include "provision/kubernetes/listing/pools.hpp"

namespace aloft::kubernetes {

/// A cluster's nodes, and what its pods hold of their accelerators. Pods that hold none cost nothing.
class gpu_ledger {
public:
  struct entry {
    node_summary node;
    std::vector<accelerator_pool> pools;
  };

  struct usage {
    std::int64_t held = 0;
    /// The part of it that pods hold which are being deleted.
    std::int64_t ending = 0;
  };

  explicit gpu_ledger(accelerator_keys keys = {});

  const accelerator_keys& keys() const;

  /// These add or replace.
  void set_node(node_summary node);
  void set_pod(const pod_holding& pod);
  void remove_node(const std::string& name);
  void remove_pod(const std::string& id);

  /// For a new listing, which is read into a ledger of its own so that nobody sees half of it.
  void take_nodes_from(gpu_ledger other);
  void take_pods_from(gpu_ledger other);
  /// Until pods are taken, and after this, what is held is unknown.
  void forget_pods();

  /// By name.
  const std::map<std::string, entry>& nodes() const;
  bool has_accelerators() const;
  /// Nothing if it is unknown.
  std::optional<usage> usage_of(const std::string& node, const std::string& resource) const;

  /// One for each node with accelerators, or with pods that hold some. A taint whose key is the accelerator's
  /// resource is always tolerated.
  std::vector<aloft::api::gpu_node> report(const std::optional<std::string>& context,
                                           const std::vector<toleration>& tolerations) const;
};

/// Why no new pod would go there: not ready, cordoned or tainted. Empty if one would.
std::string why_unavailable(const node_summary& node, const std::vector<toleration>& tolerations);

} // namespace aloft::kubernetes
