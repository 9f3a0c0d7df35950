#pragma once

#include <array>
#include <set>

#include "provision/kubernetes/listing/pools.hpp"
#include "provision/kubernetes/objects.hpp"

namespace aloft::kubernetes {

/// The labels by which nodes name their GPUs. A node is judged by the first that it has.
constexpr auto gpu_label_keys = std::to_array<const char*>(
    {"skypilot.co/accelerator", "cloud.google.com/gke-accelerator", "karpenter.k8s.aws/instance-gpu-name",
     "nvidia.com/gpu.product", "gpu.nvidia.com/class", "nebius.com/gpu-name"});

/// A kind of GPU node, by the label that names its model.
struct gpu_label {
  std::string key;
  std::string value;
  /// What a pod requests there.
  std::string resource = nvidia_resource;

  auto operator<=>(const gpu_label&) const = default;
};

/// How a pod gets the model that it wants.
struct gpu_placement {
  std::string resource = nvidia_resource;
  /// Any node will do that has one of these keys with one of its values.
  std::map<std::string, std::vector<std::string>> labels;
  std::string runtime_class;
};

std::set<gpu_label> gpu_labels_of(const std::vector<node>& nodes);

/// The labels that nodes with this model commonly bear, for a user who may not list nodes.
std::set<gpu_label> likely_gpu_labels(std::string_view model);

/// Fails with `no_capacity`, naming the models that there are.
result<gpu_placement> place_gpus(std::string_view model, const std::set<gpu_label>& available);

bool is_label_key(std::string_view text);
bool is_label_value(std::string_view text);

} // namespace aloft::kubernetes
