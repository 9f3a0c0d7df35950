#include "provision/kubernetes/listing/pools.hpp"

#include <algorithm>
#include <limits>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/accelerators.hpp"

namespace aloft::kubernetes {
namespace {

const auto& [skypilot_label, gke_label, gke_tpu_label, karpenter_label, product_label, coreweave_label,
             nebius_label] = accelerator_label_keys;
/// Of AMD's node labeller. It is asked last, and only about AMD's GPUs.
constexpr auto amd_product_label = "amd.com/gpu.product-name";
constexpr auto gke_count_label = "cloud.google.com/gke-accelerator-count";
constexpr auto gke_partition_label = "cloud.google.com/gke-gpu-partition-size";

constexpr std::string_view slice_infix = "-MIG-";

struct tpu_family {
  std::string_view prefix;
  std::string_view model;
  /// Its chips are wired in three dimensions, and its names count cores.
  bool is_cube = false;
};

constexpr auto tpu_families = std::to_array<tpu_family>({{"tpu-v6e-", "tpu-v6e-slice"},
                                                         {"tpu-v5litepod-", "tpu-v5-lite-podslice"},
                                                         {"tpu-v5lite-", "tpu-v5-lite-device"},
                                                         {"tpu-v5p-", "tpu-v5p-slice", true},
                                                         {"tpu-v4-", "tpu-v4-podslice", true}});

std::string_view label_of(const node_summary& node, const std::string& key) {
  const auto found = node.labels.find(key);
  return found == node.labels.end() ? std::string_view{} : trim(found->second);
}

/// What is wrong with the label; empty if nothing is.
std::string_view flaw_of(std::string_view key, std::string_view value) {
  if ((key == skypilot_label || key == karpenter_label) && value != to_lower(value))
    return "must be in lower case";
  if (key == nebius_label && value != to_upper(value))
    return "must be in upper case";
  if (key == gke_label && !value.starts_with("nvidia-") && !value.starts_with("amd-") &&
      !value.starts_with("tpu-"))
    return "must start with nvidia-, amd- or tpu-";
  if (key == gke_tpu_label && !value.starts_with("tpu-"))
    return "must start with tpu-";
  return {};
}

/// A node may have devices of two makers, and one's label must not name the other's.
bool can_name(std::string_view key, std::string_view value, std::string_view resource) {
  if ((resource == tpu_resource) != (key == gke_tpu_label || value.starts_with("tpu-")))
    return false;
  if (resource == amd_resource)
    return key != product_label && key != coreweave_label && !value.starts_with("nvidia-");
  return !resource.starts_with("nvidia.com/") || (key != amd_product_label && !value.starts_with("amd-"));
}

void name_pool(const node_summary& node, accelerator_pool& pool) {
  const auto try_label = [&](const std::string& key) {
    const auto value = label_of(node, key);
    if (value.empty() || !can_name(key, value, pool.resource))
      return false;
    if (const auto flaw = flaw_of(key, value); !flaw.empty()) {
      if (pool.problem.empty())
        pool.problem = fmt::format("the label {}={} {}", key, printable(value), flaw);
      return false;
    }
    pool.model = accelerator_model(value);
    pool.label_key = key;
    pool.label_value = value;
    pool.problem.clear();
    return true;
  };
  if (std::ranges::any_of(accelerator_label_keys, try_label) || try_label(amd_product_label) ||
      (pool.resource.starts_with(mig_resource_prefix) && try_label(pool.resource + ".product")))
    return;
  if (pool.problem.empty())
    pool.problem = fmt::format("no label names its model; add {}=<model>", skypilot_label);
}

/// A slice must not pass for the whole card, whichever label names the card.
void name_slices(const node_summary& node, accelerator_pool& pool) {
  std::string_view profile;
  if (pool.resource.starts_with(mig_resource_prefix)) {
    profile = std::string_view{pool.resource}.substr(std::string_view{mig_resource_prefix}.size());
  } else if (const auto product = label_of(node, product_label); product.contains(slice_infix)) {
    // With NVIDIA's `single` strategy, slices go by the key of whole GPUs, and only this label tells.
    pool.model = accelerator_model(product);
    pool.label_key = product_label;
    pool.label_value = product;
  } else {
    profile = label_of(node, gke_partition_label);
  }
  if (!profile.empty())
    pool.model = fmt::format("{}{}{}", pool.model.substr(0, pool.model.find(slice_infix)), slice_infix,
                             to_upper(profile));
}

void add_topology(const node_summary& node, accelerator_pool& pool) {
  pool.topology = label_of(node, tpu_topology_label);
  if (pool.topology.empty())
    return;
  const auto in_slice = tpu_chips_in(pool.topology);
  const auto on_host = parse_number<std::int64_t>(label_of(node, gke_count_label)).value_or(pool.total);
  if (!in_slice)
    pool.problem =
        fmt::format("the label {}={} is not a topology", tpu_topology_label, printable(pool.topology));
  else if (*in_slice != on_host)
    pool.problem = fmt::format("part of a {} slice that spans hosts", pool.topology);
}

accelerator_pool describe(const node_summary& node, const std::string& resource, std::int64_t total) {
  accelerator_pool pool{resource, total};
  name_pool(node, pool);
  if (!pool.model.empty() && resource.starts_with("nvidia.com/"))
    name_slices(node, pool);
  if (resource == tpu_resource)
    add_topology(node, pool);
  return pool;
}

} // namespace

bool accelerator_pool::is_named(std::string_view wanted) const {
  if (model.empty())
    return false;
  if (resource == tpu_resource)
    return tpu_request_for(wanted, 1).model == tpu_request_for(model, 1).model;
  const bool label_names_whole_card = model.contains(slice_infix) && accelerator_model(label_value) != model;
  return accelerator_matches(wanted, model) ||
         (!label_names_whole_card && accelerator_matches(wanted, label_value));
}

std::vector<accelerator_pool> pools_of(const node_summary& node, const accelerator_keys& keys) {
  std::vector<accelerator_pool> pools;
  for (const auto& [resource, total] : node.allocatable)
    if (total > 0 && keys.contains(resource))
      pools.push_back(describe(node, resource, total));
  std::ranges::sort(pools, {}, [&](const accelerator_pool& pool) {
    return std::tuple<bool, bool, bool, const std::string&>{pool.resource.starts_with(mig_resource_prefix),
                                                            pool.model.empty(),
                                                            pool.resource != keys.configured, pool.resource};
  });
  return pools;
}

std::optional<accelerator_pool> absent_pool_of(const node_summary& node, const accelerator_keys& keys) {
  for (const auto& [resource, total] : node.allocatable)
    if (keys.contains(resource))
      if (auto pool = describe(node, resource, 0); !pool.model.empty())
        return pool;
  for (const auto* resource : {nvidia_resource, amd_resource, tpu_resource})
    if (auto pool = describe(node, resource, 0); !pool.model.empty())
      return pool;
  return std::nullopt;
}

bool describes_accelerators(std::string_view label_key) {
  const auto is_it = [&](std::string_view known) { return known == label_key; };
  return std::ranges::any_of(accelerator_label_keys, is_it) ||
         std::ranges::any_of(
             std::array{amd_product_label, gke_count_label, gke_partition_label, tpu_topology_label},
             is_it) ||
         (label_key.starts_with(mig_resource_prefix) && label_key.ends_with(".product"));
}

std::optional<std::int64_t> tpu_chips_in(std::string_view topology) {
  std::int64_t chips = 1;
  for (const auto side : split(topology, 'x')) {
    const auto length = parse_number<std::uint16_t>(side);
    if (length.value_or(0) == 0 || chips > std::numeric_limits<int>::max())
      return std::nullopt;
    chips *= *length;
  }
  return chips;
}

tpu_request tpu_request_for(std::string_view name, int count) {
  tpu_request wanted{to_lower(name), count};
  for (const auto& family : tpu_families) {
    const auto size =
        wanted.model.starts_with(family.prefix)
            ? parse_number<std::uint16_t>(std::string_view{wanted.model}.substr(family.prefix.size()))
            : std::nullopt;
    if (size) {
      const std::int64_t chips = family.is_cube && *size >= 8 ? *size / 2 : *size;
      wanted = {std::string{family.model},
                static_cast<int>(std::min<std::int64_t>(chips * count, std::numeric_limits<int>::max()))};
    }
    if (wanted.model != family.model)
      continue;
    if (family.is_cube)
      wanted.topology = wanted.chips == 4 ? "2x2x1" : "";
    else
      wanted.topology = wanted.chips == 1   ? "1x1"
                        : wanted.chips == 4 ? "2x2"
                        : wanted.chips == 8 ? "2x4"
                                            : "";
    break;
  }
  return wanted;
}

} // namespace aloft::kubernetes
