#include "provision/kubernetes/gpu_labels.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/accelerators.hpp"

namespace aloft::kubernetes {
namespace {

constexpr auto skypilot_key = "skypilot.co/accelerator";
constexpr auto gke_key = "cloud.google.com/gke-accelerator";
constexpr auto karpenter_key = "karpenter.k8s.aws/instance-gpu-name";
constexpr auto discovery_key = "nvidia.com/gpu.product";
constexpr auto coreweave_key = "gpu.nvidia.com/class";
constexpr auto nebius_key = "nebius.com/gpu-name";

/// What GPU feature discovery writes after `NVIDIA-`, where that is more than the model's name.
constexpr auto longer_products = std::to_array<std::string_view>(
    {"H100-80GB-HBM3", "H100-PCIe", "H100-NVL", "H200-NVL", "GH200-480GB", "A100-SXM4-40GB", "A100-SXM4-80GB",
     "A100-PCIE-40GB", "A100-80GB-PCIe", "RTX-A4000", "RTX-A5000", "RTX-A6000", "RTX-6000-Ada-Generation",
     "GeForce-RTX-3090", "GeForce-RTX-4090", "GeForce-RTX-5090"});

constexpr auto tesla_products =
    std::to_array<std::string_view>({"T4", "V100-SXM2-16GB", "V100-SXM2-32GB", "V100-PCIE-16GB",
                                     "V100-PCIE-32GB", "P100-PCIE-16GB", "P4", "K80"});

std::string gke_name(std::string_view model) {
  auto lower = to_lower(model);
  if (lower.starts_with("nvidia-") || lower.starts_with("amd-"))
    return lower;
  if (lower == "h100" || lower == "h100-mega")
    return "nvidia-" + lower + "-80gb";
  if (lower == "h200")
    return "nvidia-h200-141gb";
  // Only these older models bear the brand.
  constexpr auto teslas = std::to_array<std::string_view>({"k80", "p4", "p100", "v100", "t4", "a100"});
  return (std::ranges::count(teslas, lower) > 0 ? "nvidia-tesla-" : "nvidia-") + lower;
}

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

label_choices likely_gpu_labels(std::string_view model) {
  const auto lower = to_lower(model);
  const auto upper = to_upper(model);
  std::set<std::pair<std::string, std::string>> common{{skypilot_key, lower},
                                                       {gke_key, gke_name(model)},
                                                       {karpenter_key, lower},
                                                       {discovery_key, std::string{model}},
                                                       {discovery_key, "NVIDIA-" + upper},
                                                       {coreweave_key, upper},
                                                       {coreweave_key, "H100_NVLINK_80GB"},
                                                       {nebius_key, upper}};
  for (const auto product : longer_products)
    common.emplace(discovery_key, fmt::format("NVIDIA-{}", product));
  for (const auto product : tesla_products)
    common.emplace(discovery_key, fmt::format("Tesla-{}", product));
  label_choices labels;
  for (const auto& [key, value] : common)
    if (is_label_value(value) && (value == lower || accelerator_matches(model, value)))
      labels[key].push_back(value);
  return labels;
}

label_choices autoscaler_gpu_labels(autoscaler_kind autoscaler, std::string_view model) {
  using values = std::vector<std::string>;
  const auto upper = to_upper(model);
  switch (autoscaler) {
    case autoscaler_kind::gke:
      return {{gke_key, values{gke_name(model)}}};
    case autoscaler_kind::karpenter:
      return {{karpenter_key, values{to_lower(model)}}};
    case autoscaler_kind::coreweave:
      return {{coreweave_key, upper == "H100" ? values{upper, "H100_NVLINK_80GB"} : values{upper}}};
    case autoscaler_kind::nebius:
      return {{nebius_key, values{upper}}};
    case autoscaler_kind::generic:
      break;
  }
  return {{skypilot_key, values{to_lower(model)}}};
}

} // namespace aloft::kubernetes
