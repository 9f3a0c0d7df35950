#include "core/cluster/views.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/autostop.hpp"
#include "core/cluster/jobs.hpp"
#include "core/cluster/nodes.hpp"
#include "core/task/resources.hpp"

namespace aloft {
namespace {

const node_progress& progress_of(const cluster& state, const node_record& node) {
  static const node_progress none;
  const auto found = state.progress.nodes.find(node.name);
  return found == state.progress.nodes.end() ? none : found->second;
}

std::string provisioning_reason(const cluster& state) {
  const auto& record = state.record;
  if (record.retry_at)
    return fmt::format("will try again shortly{}; the last attempt failed: {}",
                       std::ranges::count(record.nodes, node_phase::running, &node_record::phase) > 0
                           ? ", while the nodes that have started bill"
                           : "",
                       record.failed_attempts.back().why.message);
  if (!state.progress.provider_error.empty())
    return "waiting for the provider: " + state.progress.provider_error;
  const auto slowest = std::ranges::min_element(
      record.nodes, {}, [](const node_record& node) { return std::pair{node.phase, node.reason.empty()}; });
  const auto nodes = counted(
      static_cast<size_t>(std::ranges::count(record.nodes, slowest->phase, &node_record::phase)), "node");
  if (slowest->phase == node_phase::requested)
    return fmt::format(
        "creating {} on {}{}", nodes, infra_of(record.offer),
        record.rivals.empty() ? "" : ", in a race with " + counted(record.rivals.size(), "other offer"));
  if (const auto& error = progress_of(state, *slowest).power_error; slowest->is_waking && !error.empty())
    return "waiting for the provider: " + error;
  if (slowest->phase >= node_phase::ready && record.open_ports != record.wanted_ports())
    return "opening ports " + to_string(record.wanted_ports());
  const auto& detail =
      slowest->phase == node_phase::starting ? slowest->reason : progress_of(state, *slowest).link_error;
  const auto what = slowest->phase == node_phase::starting ? fmt::format("waiting for {} to start", nodes)
                                                           : fmt::format("starting the agent on {}", nodes);
  return detail.empty() ? what : fmt::format("{}: {}", what, detail);
}

std::string terminating_reason(const cluster& state) {
  const auto& record = state.record;
  if (!record.nodes.empty())
    return "stopping its jobs";
  for (const auto& node : record.retiring)
    if (const auto& error = progress_of(state, node).terminate_error; !error.empty())
      return fmt::format("cannot delete {}, and will try again (`down --purge` gives up): {}", node.name,
                         error);
  if (record.retiring.empty()) {
    for (const auto& [where, held] : state.progress.footholds)
      if (!held.error.empty())
        return "cannot delete what its nodes shared, and will try again (`down --purge` gives up): " +
               held.error;
    return "deleting what its nodes shared";
  }
  const bool only_doubt = std::ranges::all_of(record.retiring, [&](const node_record& node) {
    return node.doubt_until && progress_of(state, node).terminate.not_before == node.doubt_until;
  });
  if (only_doubt)
    return "making sure that a create which went unanswered takes no effect";
  return fmt::format("deleting {}", counted(record.retiring.size(), "node"));
}

std::string stopping_reason(const cluster& state) {
  const auto& record = state.record;
  size_t left = 0;
  for (const auto& node : record.nodes) {
    if (node.phase >= node_phase::stopped)
      continue;
    ++left;
    if (const auto& error = progress_of(state, node).power_error; !error.empty())
      return fmt::format("cannot stop {}, and will try again: {}", node.name, error);
  }
  return fmt::format("stopping {}{}", has_unfinished_jobs(state) ? "its jobs" : counted(left, "node"),
                     record.stop_cause.empty() ? "" : ": " + record.stop_cause);
}

/// For a node that is not as its cluster is.
std::string what_befell(const node_record& node, size_t rank) {
  if (node.phase == node_phase::lost)
    return fmt::format("the {} node was lost: {}", role_of(rank), node.reason);
  return fmt::format("the {} node {}", role_of(rank),
                     node.phase == node_phase::stopped
                         ? "is stopped"
                         : "runs again, and bills; `aloftctl start` takes it back into use");
}

std::optional<std::string> stopped_reason(const cluster_record& record) {
  for (const auto phase : {node_phase::running, node_phase::lost})
    for (size_t rank = 0; rank < record.nodes.size(); ++rank)
      if (record.nodes[rank].phase == phase)
        return what_befell(record.nodes[rank], rank);
  return record.error ? record.error->message : unless_empty(record.stop_cause);
}

cluster_status status_when_up(const cluster& state) {
  const auto& nodes = state.record.nodes;
  for (size_t rank = 0; rank < nodes.size(); ++rank)
    if (nodes[rank].phase != node_phase::ready)
      return {cluster_state::degraded, what_befell(nodes[rank], rank), nodes[rank].lost_at};
  for (size_t rank = 0; rank < nodes.size(); ++rank)
    if (const auto& node = progress_of(state, nodes[rank]); !node.link_error.empty())
      return {cluster_state::unreachable,
              fmt::format("no link to the {} node: {}", role_of(rank), node.link_error),
              node.link_failing_since};
  if (!state.progress.provider_error.empty())
    return {cluster_state::up, "the provider does not answer: " + state.progress.provider_error};
  return {cluster_state::up};
}

} // namespace

std::string to_string(const account& where) {
  // What a scope is, a namespace or a resource group, only its provider knows.
  std::vector<std::string> parts{where.region, where.scope};
  std::erase(parts, "");
  return where.provider + (where.name.empty() ? "" : "/" + where.name) +
         (parts.empty() ? "" : fmt::format(" (in {})", join(parts, ", ")));
}

std::optional<std::string> accelerators_of(const offer& node) {
  if (node.accelerator_count == 0)
    return std::nullopt;
  return fmt::format("{}:{}", node.accelerator, node.accelerator_count);
}

std::string infra_of(const offer& node) {
  return to_string(infra{node.account.provider, node.region, node.zone});
}

std::string shape_of(const offer& node) {
  const auto gpus = accelerators_of(node);
  // What is not rented has no type but its shape.
  const auto type = node.price_usd_per_hour > 0 && !node.instance_type.empty()
                        ? node.instance_type + (node.spot ? ", spot, " : ", ")
                        : "";
  if (node.hosts_per_node > 1)
    return fmt::format("{}{}{} hosts", type, gpus ? *gpus + ", " : "", node.hosts_per_node);
  return fmt::format("{}{}{:g} CPU{}, {:.4g} GiB", type, gpus ? *gpus + ", " : "", node.cpus,
                     node.cpus == 1 ? "" : "s", node.memory_gib);
}

std::string resources_of(const cluster_record& record) {
  return fmt::format("{}x ({})", record.num_nodes / record.offer.hosts_per_node, shape_of(record.offer));
}

bool is_within(reach extent, const offer& from, const offer& other) {
  auto where = other.account;
  where.region = from.account.region;
  return where == from.account &&
         (extent == reach::account ||
          (other.region == from.region && (extent == reach::region || other.zone == from.zone)));
}

cluster_status status_of(const cluster& state) {
  switch (state.record.phase) {
    case cluster_phase::provisioning:
      return {cluster_state::provisioning, provisioning_reason(state)};
    case cluster_phase::up:
      return status_when_up(state);
    case cluster_phase::failed:
      return {cluster_state::failed, state.record.error.value_or(failure{}).message};
    case cluster_phase::stopping:
      return {cluster_state::stopping, stopping_reason(state)};
    case cluster_phase::stopped:
      return {cluster_state::stopped, stopped_reason(state.record)};
    case cluster_phase::terminating:
    case cluster_phase::gone:
      break;
  }
  return {cluster_state::terminating, terminating_reason(state)};
}

cluster_symptoms symptoms_of(const cluster& state) {
  cluster_symptoms symptoms{.provider_is_silent = !state.progress.provider_error.empty()};
  for (const auto& node : state.record.nodes) {
    const auto& progress = progress_of(state, node);
    symptoms.lacks_room |= progress.queued_since && progress.placing == placing::no_room;
    if (!progress.link_error.empty())
      symptoms.silence = std::max(symptoms.silence, progress.silence);
  }
  return symptoms;
}

api::cluster view_of(const cluster& state) {
  const auto& record = state.record;
  auto status = status_of(state);
  return {.name = record.name,
          .state = status.state,
          .reason = std::move(status.reason),
          .since = status.since.value_or(record.since),
          .infra = infra_of(record.offer),
          .resources = resources_of(record),
          .num_nodes = record.num_nodes,
          .price_usd_per_hour = record.offer.price_usd_per_hour * record.num_nodes,
          .autostop = record.autostop ? std::optional{to_string(*record.autostop)} : std::nullopt,
          .user = record.owner.name,
          .workspace = record.owner.workspace,
          .launched_at = record.launched_at,
          .head_address = record.nodes.empty() || record.nodes.front().phase == node_phase::stopped
                              ? std::nullopt
                              : unless_empty(record.nodes.front().outer_address()),
          .managed_by = unless_empty(record.manager),
          .can_stop = record.offer.can_stop};
}

api::job view_of(const job_record& job, const std::string& cluster_name) {
  const auto& demand = job.demands.at(0);
  const auto each = demand.count == 0
                        ? "CPU"
                        : fmt::format("{}:{}", demand.model.empty() ? "GPU" : demand.model, demand.count);
  return {.id = job.id,
          .name = job.name,
          .state = job.state,
          .reason = job.reason,
          .exit_code = job.exit_code,
          .submitted_at = job.submitted_at,
          .started_at = job.started_at,
          .ended_at = job.ended_at,
          .cluster = cluster_name,
          .user = job.submitter.name,
          .resources = fmt::format("{}x {}", job.num_nodes, each)};
}

} // namespace aloft
