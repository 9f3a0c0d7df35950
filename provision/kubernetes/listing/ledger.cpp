#include "provision/kubernetes/listing/ledger.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <xxhash.h>

#include "core/base/add_once.hpp"
#include "core/base/text.hpp"

namespace aloft::kubernetes {
namespace {

/// Far more than any node has, and so few that no number of pods overflows a tally.
constexpr std::int64_t largest_share = std::int64_t{1} << 36;

} // namespace

gpu_ledger::gpu_ledger(accelerator_keys keys) : keys_{std::move(keys)} {
  forget_pods();
}

const accelerator_keys& gpu_ledger::keys() const {
  return keys_;
}

void gpu_ledger::set_node(node_summary node) {
  auto& known = nodes_[node.name];
  known.pools = pools_of(node, keys_);
  known.node = std::move(node);
}

void gpu_ledger::set_pod(const pod_holding& pod) {
  const auto id = digest_of(pod.id);
  remove_shares(id);
  for (const auto& [resource, wanted] : pod.held) {
    const share part{digest_of(pod.node, resource), std::min(wanted, largest_share), pod.is_ending};
    if (part.amount <= 0)
      continue;
    const auto [found, is_new] = tallies_.try_emplace(part.tally);
    auto& sum = found->second;
    if (is_new)
      sum = {pod.node, resource};
    sum.used.held += part.amount;
    sum.used.ending += part.is_ending ? part.amount : 0;
    shares_.emplace(id, part);
  }
}

void gpu_ledger::remove_node(const std::string& name) {
  nodes_.erase(name);
}

void gpu_ledger::remove_pod(const std::string& id) {
  remove_shares(digest_of(id));
}

void gpu_ledger::take_nodes_from(gpu_ledger other) {
  nodes_ = std::move(other.nodes_);
}

void gpu_ledger::take_pods_from(gpu_ledger other) {
  tallies_ = std::move(other.tallies_);
  shares_ = std::move(other.shares_);
  why_pods_are_unknown_.reset();
}

void gpu_ledger::forget_pods(std::string why) {
  tallies_.clear();
  shares_.clear();
  why_pods_are_unknown_ = std::move(why);
}

const std::map<std::string, gpu_ledger::entry>& gpu_ledger::nodes() const {
  return nodes_;
}

bool gpu_ledger::has_accelerators() const {
  return std::ranges::any_of(nodes_, [](const auto& each) { return !each.second.pools.empty(); });
}

std::optional<gpu_ledger::usage> gpu_ledger::usage_of(const std::string& node,
                                                      const std::string& resource) const {
  if (why_pods_are_unknown_)
    return std::nullopt;
  const auto found = tallies_.find(digest_of(node, resource));
  return found == tallies_.end() ? usage{} : found->second.used;
}

std::vector<api::gpu_node> gpu_ledger::report(const std::optional<std::string>& context,
                                              const std::vector<toleration>& tolerations) const {
  // What is held of resources that no pool has: the node is gone or unlisted, or its devices have failed.
  std::map<std::string_view, std::vector<const tally*>> unpooled;
  for (const auto& [key, sum] : tallies_) {
    const auto known = nodes_.find(sum.node);
    const auto is_its_pool = [&](const accelerator_pool& pool) { return pool.resource == sum.resource; };
    if (!why_pods_are_unknown_ &&
        (known == nodes_.end() || std::ranges::none_of(known->second.pools, is_its_pool)))
      unpooled[sum.node].push_back(&sum);
  }
  for (auto& [name, held] : unpooled)
    std::ranges::sort(held, {}, &tally::resource);

  std::vector<api::gpu_node> rows;
  rows.reserve(nodes_.size() + unpooled.size());
  for (const auto& [name, known] : nodes_) {
    const auto held = unpooled.extract(name);
    auto row = report_node(known, held ? held.mapped() : std::vector<const tally*>{}, tolerations);
    if (!row.resource.empty())
      rows.push_back(std::move(row));
  }
  for (const auto& [name, held] : unpooled) {
    auto& row =
        rows.emplace_back(api::gpu_node{.name = std::string{name}, .reason = "the node is not listed"});
    for (const auto* sum : held)
      api::add_share(row, {.resource = sum->resource, .allocated = sum->used.held});
  }
  if (!unpooled.empty())
    std::ranges::sort(rows, {}, &api::gpu_node::name);
  for (auto& row : rows)
    row.context = context;
  return rows;
}

api::gpu_node gpu_ledger::report_node(const entry& known, const std::vector<const tally*>& held,
                                      const std::vector<toleration>& tolerations) const {
  const auto& node = known.node;
  api::gpu_node row{.name = node.name};
  std::vector<std::string> reasons;
  const auto note = [&](std::string reason) {
    if (!reason.empty())
      add_once(reasons, std::move(reason));
  };
  const auto add_pool = [&](const accelerator_pool& pool) {
    const auto obstacle = why_unavailable(node, tolerations, pool.resource);
    const auto used = usage_of(node.name, pool.resource);
    api::gpu_share counts{unless_empty(pool.model), pool.resource, pool.total};
    if (used) {
      counts.allocated = used->held;
      counts.free = std::max<std::int64_t>(0, pool.total - used->held);
    }
    // Devices that only lack a name are still free, for whoever asks by their resource key.
    if (!obstacle.empty() || pool.total == 0 || (!pool.problem.empty() && !pool.model.empty()))
      counts.free = 0;
    if (row.resource.empty())
      row.topology = unless_empty(pool.topology);
    note(obstacle);
    note(pool.total == 0 ? fmt::format("no {} is allocatable; check its device plugin", pool.resource)
                         : pool.problem);
    api::add_share(row, std::move(counts));
  };

  std::ranges::for_each(known.pools, add_pool);
  const auto absent = known.pools.empty() ? absent_pool_of(node, keys_) : std::nullopt;
  if (absent)
    add_pool(*absent);
  for (const auto* sum : held)
    if (!absent || sum->resource != absent->resource)
      add_pool({sum->resource});
  note(why_pods_are_unknown_.value_or(""));
  row.reason = unless_empty(join(reasons, "; "));
  return row;
}

gpu_ledger::digest gpu_ledger::digest_of(std::string_view name, std::string_view qualifier) {
  const auto seed = qualifier.empty() ? 0 : XXH3_64bits(qualifier.data(), qualifier.size());
  const auto hash = XXH3_128bits_withSeed(name.data(), name.size(), seed);
  return {hash.low64, hash.high64};
}

void gpu_ledger::remove_shares(const digest& pod) {
  const auto [first, last] = shares_.equal_range(pod);
  for (auto each = first; each != last; ++each) {
    const auto& part = each->second;
    auto& used = tallies_.at(part.tally).used;
    used.held -= part.amount;
    used.ending -= part.is_ending ? part.amount : 0;
    if (used.held == 0)
      tallies_.erase(part.tally);
  }
  shares_.erase(first, last);
}

std::string why_unavailable(const node_summary& node, const std::vector<toleration>& tolerations,
                            std::string_view resource) {
  if (!node.unready.empty())
    return "not ready: " + printable(node.unready);
  if (node.is_cordoned)
    return "cordoned";
  for (const auto& each : node.taints) {
    const bool marks_devices = (!resource.empty() && each.key == resource) ||
                               (each.key == nvidia_resource && resource.starts_with(mig_resource_prefix));
    if (each.effect != "PreferNoSchedule" && !marks_devices && !tolerates(tolerations, each))
      return printable(
          fmt::format("tainted {}{}{}:{}", each.key, each.value.empty() ? "" : "=", each.value, each.effect));
  }
  return {};
}

} // namespace aloft::kubernetes
