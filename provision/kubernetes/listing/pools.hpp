#pragma once

#include <array>
#include <optional>

#include "provision/kubernetes/listing/summaries.hpp"

/// What a node's accelerators are called.
namespace aloft::kubernetes {

/// The labels by which nodes name their accelerators. A node is judged by the first that has a valid value.
constexpr auto accelerator_label_keys =
    std::to_array<const char*>({"skypilot.co/accelerator", "cloud.google.com/gke-accelerator",
                                "cloud.google.com/gke-tpu-accelerator", "karpenter.k8s.aws/instance-gpu-name",
                                "nvidia.com/gpu.product", "gpu.nvidia.com/class", "nebius.com/gpu-name"});

constexpr auto nvidia_resource = "nvidia.com/gpu";
constexpr auto amd_resource = "amd.com/gpu";
constexpr auto tpu_resource = "google.com/tpu";
constexpr auto mig_resource_prefix = "nvidia.com/mig-";

constexpr auto tpu_topology_label = "cloud.google.com/gke-tpu-topology";

/// One node's accelerators under one resource key.
struct accelerator_pool {
  std::string resource;
  std::int64_t total = 0;
  /// As a task names it: `H100`, `A100-MIG-1G.10GB`, `tpu-v6e-slice`. Empty if no label names it.
  std::string model;
  /// The label that does.
  std::string label_key;
  std::string label_value;
  /// For TPUs, such as `2x4`. A pod takes all of a node's.
  std::string topology;
  /// Why no task can have them: no valid label, or a slice of TPUs that spans hosts.
  std::string problem;

  /// Whether a task that asks for this name, in any case, means them.
  bool is_named(std::string_view wanted) const;
};

/// Whole devices first. None is empty.
std::vector<accelerator_pool> pools_of(const node_summary& node, const accelerator_keys& keys);

/// The accelerators that a node's labels name, with a total of 0, for a node that has no pool.
std::optional<accelerator_pool> absent_pool_of(const node_summary& node, const accelerator_keys& keys);

/// Whether those two look at this label.
bool describes_accelerators(std::string_view label_key);

/// 16 for `2x2x4`. Nothing if it is not a topology.
std::optional<std::int64_t> tpu_chips_in(std::string_view topology);

/// What a task's name for TPUs means on GKE.
struct tpu_request {
  /// The value of `cloud.google.com/gke-tpu-accelerator`.
  std::string model;
  int chips = 0;
  /// Empty if none is known for that many.
  std::string topology;
};

/// `tpu-v6e-8` with a count of 1, or `tpu-v6e-slice` with a count of 8. The names of v4 and v5p count cores,
/// of which a chip has two: `tpu-v5p-8` is 4 chips. So is `tpu-v5p-4`, which only SkyPilot knows.
tpu_request tpu_request_for(std::string_view name, int count);

} // namespace aloft::kubernetes
