#pragma once

#include "provision/kubernetes/accelerator_choice.hpp"
#include "provision/kubernetes/fast_network.hpp"

namespace aloft::kubernetes {

/// How a pod asks for the nodes that its task wants.
struct pod_placement {
  /// The accelerators, if it has any.
  std::string resource;
  std::int64_t amount = 0;
  /// For messages: `H100 GPUs`.
  std::string noun;
  /// All of these must hold.
  std::vector<node_rule> rules;
  /// The keys of the taints that such nodes have.
  std::vector<std::string> taints;
  std::optional<fabric> network;

  /// ` with H100 GPUs`, or nothing: what follows "node" in a message.
  std::string qualifier() const { return noun.empty() ? "" : " with " + noun; }
};

/// At least one, best first. `cluster` is null if its nodes may not be listed.
result<std::vector<pod_placement>> placements_for(const offer& wanted, const pod_details& details,
                                                  const gpu_ledger* cluster, const accelerator_keys& keys);

} // namespace aloft::kubernetes
