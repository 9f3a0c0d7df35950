#include "provision/gcp/market.hpp"

#include <algorithm>

#include "core/catalog/catalog.hpp"
#include "core/yaml/shape.hpp"

namespace aloft::gcp {
namespace {

constexpr egress_tier egress[] = {{0, 0.12}, {gib_per_tib, 0.11}, {10 * gib_per_tib, 0.08}};

/// Accelerators that come only in hosts of their own.
struct bundle {
  std::string_view model;
  double count;
  std::string_view hosts;
};

constexpr bundle bundles[] = {
    {"A100", 1, "a2-highgpu-1g"},
    {"A100", 2, "a2-highgpu-2g"},
    {"A100", 4, "a2-highgpu-4g"},
    {"A100", 8, "a2-highgpu-8g"},
    {"A100", 16, "a2-megagpu-16g"},
    {"A100-80GB", 1, "a2-ultragpu-1g"},
    {"A100-80GB", 2, "a2-ultragpu-2g"},
    {"A100-80GB", 4, "a2-ultragpu-4g"},
    {"A100-80GB", 8, "a2-ultragpu-8g"},
    {"H100", 1, "a3-highgpu-1g"},
    {"H100", 2, "a3-highgpu-2g"},
    {"H100", 4, "a3-highgpu-4g"},
    {"H100", 8, "a3-highgpu-8g"},
    {"H100-MEGA", 8, "a3-megagpu-8g"},
    {"H200", 8, "a3-ultragpu-8g"},
    {"B200", 8, "a4-highgpu-8g"},
    {"L4", 1, "g2-standard-4 g2-standard-8 g2-standard-12 g2-standard-16 g2-standard-32"},
    {"L4", 2, "g2-standard-24"},
    {"L4", 4, "g2-standard-48"},
    {"L4", 8, "g2-standard-96"},
    {"RTXPRO6000", 1, "g4-standard-48"},
    {"RTXPRO6000", 2, "g4-standard-96"},
    {"RTXPRO6000", 4, "g4-standard-192"},
    {"RTXPRO6000", 8, "g4-standard-384"},
};

/// Accelerators that attach to any N1 host up to a size.
struct accelerator_rule {
  std::string_view model;
  double count;
  double usual_cpus;
  double most_cpus;
  double most_memory_gib;
};

constexpr accelerator_rule accelerator_rules[] = {
    {"K80", 1, 4, 8, 52},     {"K80", 2, 8, 16, 104},   {"K80", 4, 16, 32, 208},  {"K80", 8, 32, 64, 208},
    {"P4", 1, 8, 24, 156},    {"P4", 2, 16, 48, 312},   {"P4", 4, 32, 96, 624},   {"P100", 1, 8, 16, 104},
    {"P100", 2, 16, 32, 208}, {"P100", 4, 32, 96, 624}, {"T4", 1, 4, 48, 312},    {"T4", 2, 8, 48, 312},
    {"T4", 4, 48, 96, 624},   {"V100", 1, 8, 12, 78},   {"V100", 2, 16, 24, 156}, {"V100", 4, 32, 48, 312},
    {"V100", 8, 64, 96, 624},
};

template <class Rule, size_t Count>
const Rule* rule_for(const Rule (&rules)[Count], const machine_type& extra) {
  const auto* found = std::ranges::find_if(rules, [&](const Rule& rule) {
    return rule.model == extra.accelerator.model && rule.count == extra.accelerator_count;
  });
  return found == std::end(rules) ? nullptr : found;
}

std::string_view series_of(const machine_type& host) {
  return std::string_view{host.name}.substr(0, host.name.find('-'));
}

/// Its row leaves out the price of the accelerators, without which it is not sold.
bool is_only_a_host(const machine_type& type) {
  return type.accelerator_count == 0 &&
         (yaml::has_word("a2 a3 a4 a4x g2 g4", series_of(type)) || type.name.ends_with("-tpu"));
}

/// In the zones that have both.
machine_type joined(const machine_type& host, const machine_type& extra) {
  auto whole = host;
  whole.accelerator = extra.accelerator;
  whole.accelerator_count = extra.accelerator_count;
  whole.listings.clear();
  for (const auto& part : extra.listings) {
    const auto base = std::ranges::lower_bound(host.listings, part.place, {}, &listing::place);
    if (base == host.listings.end() || base->place != part.place)
      continue;
    const double spot = part.spot_price == not_offered ? part.price : part.spot_price;
    whole.listings.push_back(
        {part.place, rounded_usd(base->price + part.price), rounded_usd(base->spot_price + spot)});
  }
  return whole;
}

void add_hosts(const machine_type& extra, const std::vector<machine_type>& hosts,
               std::vector<machine_type>& made) {
  const auto* bundled = rule_for(bundles, extra);
  const auto* attached = rule_for(accelerator_rules, extra);
  for (const auto& host : hosts) {
    if (bundled != nullptr && yaml::has_word(bundled->hosts, host.name))
      made.push_back(joined(host, extra));
    if (attached != nullptr && series_of(host) == "n1" && !is_only_a_host(host) &&
        host.cpus <= attached->most_cpus && host.memory_gib <= attached->most_memory_gib)
      made.emplace_back(joined(host, extra)).usual_host_cpus = attached->usual_cpus;
  }
}

/// Also joins each accelerator, which the catalog prices alone, to the hosts that take it.
void complete(catalog& prices) {
  std::vector<machine_type> with_accelerators;
  for (const auto& extra : prices.types) {
    if (!extra.name.empty())
      continue;
    // A TPU's price includes its hosts.
    if (extra.accelerator.model.starts_with("tpu-"))
      with_accelerators.emplace_back(extra).name = "TPU-VM";
    else
      add_hosts(extra, prices.types, with_accelerators);
  }
  std::erase_if(prices.types, is_only_a_host);
  for (auto& type : prices.types) {
    type.is_arm64 |= yaml::has_word("t2a c4a n4a", series_of(type));
    type.is_shared_core = yaml::has_word("e2-micro e2-small e2-medium f1-micro g1-small", type.name);
  }
  std::ranges::move(with_accelerators, std::back_inserter(prices.types));
}

} // namespace

market market_facts() {
  return {.name = "gcp",
          .has_spot = true,
          .has_several_nodes = true,
          .has_fast_network = true,
          .usual_cpus = 8,
          .usual_gib_per_cpu = 4,
          .rations_accelerators = true,
          .sells_by_zone = true,
          .bucket_mark = "gs://",
          .egress = egress,
          .complete = complete};
}

} // namespace aloft::gcp
