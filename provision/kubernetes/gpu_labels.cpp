#include "provision/kubernetes/gpu_labels.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/accelerators.hpp"

namespace aloft::kubernetes {
namespace {

/// What GPU feature discovery writes after `NVIDIA-`, where that is more than the model's name.
constexpr auto longer_products = std::to_array<std::string_view>(
    {"H100-80GB-HBM3", "H100-PCIe", "H100-NVL", "H200-NVL", "GH200-480GB", "A100-SXM4-40GB", "A100-SXM4-80GB",
     "A100-PCIE-40GB", "A100-80GB-PCIe", "RTX-A4000", "RTX-A5000", "RTX-A6000", "RTX-6000-Ada-Generation",
     "GeForce-RTX-3090", "GeForce-RTX-4090", "GeForce-RTX-5090"});

constexpr auto tesla_products =
    std::to_array<std::string_view>({"T4", "V100-SXM2-16GB", "V100-SXM2-32GB", "V100-PCIE-16GB",
                                     "V100-PCIE-32GB", "P100-PCIE-16GB", "P4", "K80"});

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && is_letter_or_digit(text.front()) && is_letter_or_digit(text.back()) &&
         std::all_of(text.begin(), text.end(),
                     [&](char c) { return is_letter_or_digit(c) || punctuation.contains(c); });
}

} // namespace

bool is_label_value(std::string_view text) {
  return text.empty() || (text.size() <= 63 && is_made_of(text, "-_."));
}

bool is_label_key(std::string_view text) {
  if (const auto slash = text.find('/'); slash != std::string_view::npos) {
    const auto prefix = text.substr(0, slash);
    const auto parts = split(prefix, '.');
    if (prefix.size() > 253 || prefix != to_lower(prefix) ||
        !std::all_of(parts.begin(), parts.end(), [](auto part) { return is_made_of(part, "-"); }))
      return false;
    text.remove_prefix(slash + 1);
  }
  return !text.empty() && is_label_value(text);
}

std::set<gpu_label> gpu_labels_of(const std::vector<node>& nodes) {
  std::set<gpu_label> labels;
  for (const auto& [metadata, status] : nodes) {
    for (const auto* key : gpu_label_keys) {
      if (auto value = metadata.label(key); !value.empty()) {
        labels.insert({key, std::move(value),
                       status.allocatable.contains(amd_resource) ? amd_resource : nvidia_resource});
        break;
      }
    }
  }
  return labels;
}

std::set<gpu_label> likely_gpu_labels(std::string_view model) {
  const auto& [skypilot, gke, karpenter, discovery, coreweave, nebius] = gpu_label_keys;
  const auto lower = to_lower(model);
  const auto upper = to_upper(model);
  std::set<gpu_label> labels{
      {skypilot, lower},         {gke, "nvidia-" + lower},        {gke, "nvidia-tesla-" + lower},
      {gke, "nvidia-h100-80gb"}, {gke, "nvidia-h100-mega-80gb"},  {gke, "nvidia-h200-141gb"},
      {karpenter, lower},        {discovery, std::string{model}}, {discovery, "NVIDIA-" + upper},
      {coreweave, upper},        {coreweave, "H100_NVLINK_80GB"}, {nebius, upper}};
  for (const auto product : longer_products)
    labels.insert({discovery, fmt::format("NVIDIA-{}", product)});
  for (const auto product : tesla_products)
    labels.insert({discovery, fmt::format("Tesla-{}", product)});
  std::erase_if(labels, [](const gpu_label& label) { return !is_label_value(label.value); });
  return labels;
}

result<gpu_placement> place_gpus(std::string_view model, const std::set<gpu_label>& available) {
  gpu_placement placement;
  std::set<std::string> others;
  for (const auto& label : available) {
    if (!accelerator_matches(model, label.value)) {
      others.insert(accelerator_model(label.value));
      continue;
    }
    placement.labels[label.key].push_back(label.value);
    if (label.resource != nvidia_resource)
      placement.resource = label.resource;
  }
  if (!placement.labels.empty())
    return placement;
  if (others.empty())
    return fail(
        ec::no_capacity, fmt::format("no node has {} GPUs, or a label that names any GPU", printable(model)),
        "install NVIDIA's GPU feature discovery, or label GPU nodes with skypilot.co/accelerator=<model>");
  return fail(ec::no_capacity,
              fmt::format("no node has {} GPUs; the cluster has {}", printable(model),
                          printable(join({others.begin(), others.end()}, ", "))),
              "ask for one of those");
}

} // namespace aloft::kubernetes
