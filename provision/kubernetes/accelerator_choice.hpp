#pragma once

#include "core/cluster/offer.hpp"
#include "provision/kubernetes/listing/ledger.hpp"
#include "provision/kubernetes/node_rules.hpp"
#include "provision/kubernetes/pod_details.hpp"

namespace aloft::kubernetes {

/// One way for a pod to get the accelerators that it wants.
struct accelerator_choice {
  std::string resource;
  std::int64_t amount = 0;
  /// For messages: `H100 GPUs`.
  std::string noun;
  node_rule nodes;
};

bool is_tpu(std::string_view accelerator);

/// A pod requests one resource, so there is one choice for each under which nodes offer the model, and for
/// each topology of TPUs. If no node does, or `cluster` is null, the one choice goes by the usual labels.
result<std::vector<accelerator_choice>> accelerator_choices(const offer& wanted, const pod_details& details,
                                                            const gpu_ledger* cluster,
                                                            const accelerator_keys& keys);

} // namespace aloft::kubernetes
