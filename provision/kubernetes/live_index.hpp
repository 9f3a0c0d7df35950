#pragma once

#include "provision/kubernetes/api.hpp"
#include "provision/kubernetes/listing/ledger.hpp"

namespace aloft::kubernetes {

/// One context's nodes and what is held of their accelerators: listed when first asked for, then watched.
class live_index {
public:
  enum class need { nodes, nodes_and_pods };

  /// Calls no server once it is warm. The ledger may be read until the caller next waits. Fails with
  /// `forbidden` if nodes may not be listed; if only pods may not, what they hold is unknown.
  awaitable<result<const gpu_ledger*>> current(need wanted);
};

} // namespace aloft::kubernetes
