#include "provision/kubernetes/accelerator_choice.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/base/text.hpp"
#include "provision/kubernetes/gpu_labels.hpp"

namespace aloft::kubernetes {
namespace {

constexpr auto tpu_model_label = "cloud.google.com/gke-tpu-accelerator";
/// GKE offers slices as it does whole cards, under the card's label, and only this one tells.
constexpr auto partition_label = "cloud.google.com/gke-gpu-partition-size";
constexpr std::string_view slice_infix = "-mig-";

struct seen_pool {
  const node_summary* node;
  const accelerator_pool* pool;

  std::string partition() const {
    const auto found = node->labels.find(partition_label);
    return found == node->labels.end() ? "" : found->second;
  }
};

/// A cluster's pools, sorted by whether they are of one model.
struct census {
  std::vector<seen_pool> wanted;
  std::vector<seen_pool> others;
};

census take_census(const gpu_ledger* cluster, const std::string& model) {
  census pools;
  if (cluster == nullptr)
    return pools;
  // Comparing names is slow, and most nodes are alike.
  std::map<std::pair<std::string_view, std::string_view>, bool> verdicts;
  for (const auto& [name, entry] : cluster->nodes()) {
    for (const auto& pool : entry.pools) {
      const auto [verdict, is_new] = verdicts.try_emplace({pool.model, pool.label_value});
      if (is_new)
        verdict->second = pool.is_named(model);
      (verdict->second ? pools.wanted : pools.others).push_back({&entry.node, &pool});
    }
  }
  return pools;
}

std::string listed(const std::set<std::string>& names) {
  return printable(join({names.begin(), names.end()}, ", "));
}

/// The rule for a model that no node can give, with no terms yet.
node_rule absence_of(const std::string& noun, const census& pools) {
  for (const auto& [node, pool] : pools.wanted)
    if (!pool->problem.empty())
      return {.unmet = fmt::format("the cluster's {} cannot be used: {}", noun, printable(pool->problem))};
  std::set<std::string> models;
  bool some_are_unnamed = false;
  for (const auto& other : pools.others) {
    some_are_unnamed |= other.pool->model.empty();
    if (!other.pool->model.empty())
      models.insert(other.pool->model);
  }
  if (models.empty() && !some_are_unnamed)
    return {.unmet = fmt::format("no node has {}, or any other accelerator", noun)};
  if (some_are_unnamed)
    return {
        .unmet = fmt::format("no node is labelled as having {}; the cluster has {}{}GPUs that no label names",
                             noun, listed(models), models.empty() ? "" : ", and "),
        .hint =
            "install NVIDIA's GPU feature discovery, or label GPU nodes with "
            "skypilot.co/accelerator=<model>"};
  return {.unmet = fmt::format("no node has {}; the cluster has {}", noun, listed(models)),
          .hint = "ask for one of those"};
}

/// What a pod asks for, other than the model's label.
struct supply {
  std::string resource;
  std::string partition;

  auto operator<=>(const supply&) const = default;
};

/// What a model is offered as, where no node shows it.
supply usual_supply(const std::string& model, const pod_details& details, const accelerator_keys& keys) {
  const auto lower = to_lower(model);
  if (const auto slice = lower.find(slice_infix); slice != std::string::npos) {
    const auto profile = lower.substr(slice + slice_infix.size());
    if (details.autoscaler == autoscaler_kind::gke)
      return {nvidia_resource, profile};
    return {mig_resource_prefix + profile};
  }
  if (!keys.configured.empty())
    return {keys.configured};
  const bool is_amd = lower.starts_with("amd-") || (lower.starts_with("mi") && is_digit(lower[2]));
  return {is_amd ? amd_resource : nvidia_resource};
}

node_term term_for(node_requirement model, const supply& wanted, const census& pools) {
  node_term term{std::move(model)};
  if (!wanted.partition.empty())
    term.push_back(label_is(partition_label, wanted.partition));
  // A node may bear the label, and yet another says that it has something else.
  label_choices overriding;
  for (const auto& other : pools.others) {
    const auto& pool = *other.pool;
    if (pool.resource != wanted.resource || pool.label_key.empty() || !matches(*other.node, term))
      continue;
    if (pool.label_key != term.front().key)
      add_once(overriding[pool.label_key], pool.label_value);
    else if (const auto partition = other.partition(); partition != wanted.partition)
      add_once(overriding[partition_label], partition);
  }
  for (auto& [key, values] : overriding)
    term.push_back({key, "NotIn", std::move(values)});
  return term;
}

/// An autoscaler's own labels come first, since Karpenter tries a pod's terms in order.
std::vector<node_term> terms_for(label_choices first, label_choices rest, const supply& wanted,
                                 const census& pools) {
  std::vector<node_term> terms;
  for (auto& [key, values] : first) {
    if (const auto more = rest.extract(key))
      for (const auto& value : more.mapped())
        add_once(values, value);
    terms.push_back(term_for({key, "In", values}, wanted, pools));
  }
  for (const auto& [key, values] : rest)
    terms.push_back(term_for({key, "In", values}, wanted, pools));
  return terms;
}

std::vector<accelerator_choice> gpu_choices(const offer& wanted, const pod_details& details,
                                            const gpu_ledger* cluster, const accelerator_keys& keys) {
  const auto& model = wanted.accelerator;
  const auto pools = take_census(cluster, model);
  const auto noun = printable(model) + " GPUs";
  const auto card = model.substr(0, to_lower(model).find(slice_infix));
  const auto usual = usual_supply(model, details, keys);

  std::map<supply, label_choices> supplies;
  for (const auto& one : pools.wanted)
    if (one.pool->problem.empty())
      add_once(supplies[{one.pool->resource, one.partition()}][one.pool->label_key], one.pool->label_value);
  auto rule = supplies.empty() ? absence_of(noun, pools) : node_rule{.unmet = "no node has " + noun};
  if (supplies.empty())
    supplies[usual] = details.autoscaler && cluster != nullptr ? label_choices{} : likely_gpu_labels(card);
  const auto to_add = details.autoscaler ? autoscaler_gpu_labels(*details.autoscaler, card) : label_choices{};
  std::vector<accelerator_choice> choices;
  for (auto& [one, labels] : supplies) {
    // An autoscaler's label names the card, so it must not stand for slices that go by the card's resource.
    const bool is_told_apart = card == model || one == usual;
    rule.terms = terms_for(is_told_apart ? to_add : label_choices{}, std::move(labels), one, pools);
    choices.insert(one == usual ? choices.begin() : choices.end(),
                   {one.resource, wanted.accelerator_count, noun, rule});
  }
  return choices;
}

result<std::vector<accelerator_choice>> tpu_choices(const offer& wanted, const gpu_ledger* cluster) {
  const auto tpus = tpu_request_for(wanted.accelerator, wanted.accelerator_count);
  const auto pools = take_census(cluster, tpus.model);
  const auto noun = printable(tpus.model) + " chips";
  auto rule = absence_of(noun, pools);
  rule.is_selector = true;
  std::vector<accelerator_choice> choices;
  const auto add = [&](node_requirement model, const std::string& topology) {
    rule.terms = {node_term{std::move(model)}};
    if (!topology.empty())
      rule.terms.front().push_back(label_is(tpu_topology_label, topology));
    if (std::ranges::none_of(choices, [&](const auto& made) { return made.nodes.terms == rule.terms; }))
      choices.push_back({tpu_resource, tpus.chips, noun, rule});
  };
  std::set<std::string> sizes;
  for (const auto& [node, pool] : pools.wanted) {
    if (pool->problem.empty() && pool->total == tpus.chips)
      add(label_is(pool->label_key, pool->label_value), pool->topology);
    else if (pool->problem.empty())
      sizes.insert(std::to_string(pool->total));
  }
  if (!choices.empty())
    return choices;
  if (!sizes.empty()) {
    rule.unmet = fmt::format("a pod takes all of a node's {}, and nodes have {}, not {}", noun, listed(sizes),
                             tpus.chips);
    rule.hint = "ask for that many";
  }
  if (tpus.topology.empty() && !pools.wanted.empty())
    return fail(ec::no_capacity, rule.unmet);
  if (tpus.topology.empty())
    return fail(ec::no_capacity,
                fmt::format("no node is seen to have {}, and no topology of {} on one host is known", noun,
                            tpus.chips));
  add(label_is(tpu_model_label, tpus.model), tpus.topology);
  return choices;
}

} // namespace

bool is_tpu(std::string_view accelerator) {
  return to_lower(accelerator).starts_with("tpu-");
}

result<std::vector<accelerator_choice>> accelerator_choices(const offer& wanted, const pod_details& details,
                                                            const gpu_ledger* cluster,
                                                            const accelerator_keys& keys) {
  if (is_tpu(wanted.accelerator))
    return tpu_choices(wanted, cluster);
  return gpu_choices(wanted, details, cluster, keys);
}

} // namespace aloft::kubernetes
