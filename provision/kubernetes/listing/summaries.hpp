#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

/// The little that is kept of each node and pod of a listing.
namespace aloft::kubernetes {

struct taint {
  std::string key;
  std::string value;
  std::string effect;
};

struct toleration {
  std::string key;
  /// `Exists`; or `Equal`, which an empty one means too.
  std::string relation;
  std::string value;
  std::string effect;
};

bool tolerates(const std::vector<toleration>& tolerations, const taint& obstacle);

struct node_summary {
  std::string name;
  std::map<std::string, std::string> labels;
  /// Rounded up: `cpu` in thousandths, all others in whole units, such as bytes.
  std::map<std::string, std::int64_t> allocatable;
  std::vector<taint> taints;
  bool is_cordoned = false;
  /// Why it is not ready; empty if it is.
  std::string unready;
};

/// The accelerators that a pod holds, by the scheduler's rule.
struct pod_holding {
  /// Tells it from all other pods: `namespace/name/uid`.
  std::string id;
  /// Empty if it holds nothing.
  std::string node;
  /// By resource key. Empty if it is finished, unbound or yields to any work.
  std::vector<std::pair<std::string, std::int64_t>> held;
  /// It is being deleted, so what it holds will soon be free.
  bool is_ending = false;
};

/// Which resource keys are accelerators: NVIDIA's, AMD's, TPUs, MIG slices, and a configured one.
struct accelerator_keys {
  /// From $CUSTOM_GPU_RESOURCE_KEY; may be empty.
  std::string configured;

  bool contains(std::string_view resource) const;
};

} // namespace aloft::kubernetes
