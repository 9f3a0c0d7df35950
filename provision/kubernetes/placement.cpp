#include "provision/kubernetes/placement.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace aloft::kubernetes {
namespace {

struct spot_mark {
  const char* key;
  const char* value;
  /// The one that adds such nodes when a pod asks for the label.
  std::optional<autoscaler_kind> autoscaler;
};

/// AKS always taints its spot nodes with the label, and others' administrators often do.
constexpr auto spot_marks =
    std::to_array<spot_mark>({{"cloud.google.com/gke-spot", "true", autoscaler_kind::gke},
                              {"karpenter.sh/capacity-type", "spot", autoscaler_kind::karpenter},
                              {"eks.amazonaws.com/capacityType", "SPOT"},
                              {"kubernetes.azure.com/scalesetpriority", "spot"}});

using node_list = std::vector<const node_summary*>;

node_list nodes_of(const gpu_ledger* cluster) {
  node_list nodes;
  if (cluster != nullptr)
    for (const auto& [name, entry] : cluster->nodes())
      nodes.push_back(&entry.node);
  return nodes;
}

node_list admitted_by(const pod_placement& placement, node_list nodes) {
  for (const auto& rule : placement.rules)
    std::erase_if(nodes, [&](const auto* node) { return !matches_any(*node, rule.terms); });
  return nodes;
}

void require_spot(pod_placement& placement, const pod_details& details, const node_list& nodes) {
  const auto is_used = [&](const spot_mark& mark) {
    const node_term term{label_is(mark.key, mark.value)};
    return (mark.autoscaler && mark.autoscaler == details.autoscaler) ||
           std::ranges::any_of(nodes, [&](const auto* node) { return matches(*node, term); });
  };
  const bool is_known = std::ranges::any_of(spot_marks, is_used);
  node_rule rule{.unmet = fmt::format("no node{} is a spot node", placement.qualifier()),
                 .hint = "leave use_spot out"};
  for (const auto& mark : spot_marks) {
    if (is_known && !is_used(mark))
      continue;
    rule.terms.push_back({label_is(mark.key, mark.value)});
    placement.taints.emplace_back(mark.key);
  }
  rule.is_selector = rule.terms.size() == 1;
  placement.rules.push_back(std::move(rule));
}

void require_allowed(pod_placement& placement, const allowed_nodes& allowed) {
  node_rule rule{.unmet = fmt::format("kubernetes.allowed_nodes leaves no node{}", placement.qualifier())};
  for (const auto& [key, value] : allowed.labels)
    rule.terms.push_back({label_is(key, value)});
  // A requirement on a field takes one value.
  for (const auto& name : allowed.names)
    rule.terms.push_back({node_requirement{node_name_field, "In", {name}, true}});
  if (!rule.terms.empty())
    placement.rules.push_back(std::move(rule));
}

/// With a queue, Kueue asks for the nodes, and its flavour selects them.
void require_flex_start(pod_placement& placement) {
  placement.rules.push_back({.terms = {{label_is("cloud.google.com/gke-flex-start", "true")}},
                             .unmet = "no node is a flex-start node",
                             .is_selector = true});
}

result<void> require_fabric(pod_placement& placement, const offer& wanted, const pod_details& details,
                            const node_list& all) {
  placement.network = fabric_of(admitted_by(placement, all), placement.resource, placement.amount);
  if (!placement.network && details.autoscaler)
    placement.network = fabric_to_expect(*details.autoscaler, wanted.accelerator, all);
  auto unmet =
      fmt::format("no node{} is seen to have a fast network that aloft knows", placement.qualifier());
  const auto* hint = "leave network_tier out, and describe the network in kubernetes.pod_config";
  if (!placement.network)
    return fail(ec::no_capacity, std::move(unmet), hint);
  if (const auto& term = placement.network->nodes; !term.empty())
    placement.rules.push_back({{term}, std::move(unmet), hint});
  return {};
}

} // namespace

result<std::vector<pod_placement>> placements_for(const offer& wanted, const pod_details& details,
                                                  const gpu_ledger* cluster, const accelerator_keys& keys) {
  std::vector<pod_placement> options;
  if (wanted.accelerator.empty()) {
    options.emplace_back();
  } else {
    ALOFT_LET(choices, accelerator_choices(wanted, details, cluster, keys));
    for (auto& [resource, amount, noun, rule] : choices) {
      options.push_back({resource, amount, std::move(noun), {std::move(rule)}, {resource}});
      // A node's taint names its whole cards, whatever it offers them as.
      if (resource != nvidia_resource && resource.starts_with("nvidia.com/"))
        options.back().taints.emplace_back(nvidia_resource);
    }
  }
  const auto nodes = wanted.spot || details.fast_network ? nodes_of(cluster) : node_list{};
  std::vector<pod_placement> placements;
  failure why;
  for (auto& placement : options) {
    if (wanted.spot)
      require_spot(placement, details, nodes);
    require_allowed(placement, details.nodes);
    if (details.dws && details.queue.empty())
      require_flex_start(placement);
    if (auto found =
            details.fast_network ? require_fabric(placement, wanted, details, nodes) : result<void>{})
      placements.push_back(std::move(placement));
    else
      why = std::move(found).error();
  }
  if (placements.empty())
    return fail(std::move(why));
  return placements;
}

} // namespace aloft::kubernetes
