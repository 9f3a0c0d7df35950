#include "core/cluster/power.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/cluster/attempts.hpp"
#include "core/cluster/jobs.hpp"
#include "core/cluster/nodes.hpp"
#include "core/cluster/requests.hpp"

namespace aloft {
namespace {

void come_to_rest(cluster& state, timestamp now) {
  auto& record = state.record;
  enter(record, cluster_phase::stopped, now);
  record.was_stopped = true;
  // As in SkyPilot. It also means that `start` never leads to an autodown that its user has forgotten.
  record.autostop.reset();
}

void on_stop_answered(cluster& state, node_record& node, const instance& seen, timestamp now) {
  auto& progress = state.progress.nodes[node.name];
  if (seen.state != instance_state::stopped)
    return;
  if (progress.power.began_at < progress.may_wake_until)
    progress.power.not_before = progress.may_wake_until;
  else
    mark_stopped(state, node, now);
}

void on_start_answered(cluster& state, node_record& node, const instance& seen, timestamp now) {
  node.reason = seen.reason;
  if (seen.state != instance_state::running)
    return;
  mark_running(node, seen);
  node.switched_at = now;
  state.progress.nodes[node.name].link_error.clear();
}

} // namespace

void begin_stop(cluster& state, const std::string& reason, timestamp now) {
  auto& record = state.record;
  interrupt(state, reason, now);
  if (record.phase == cluster_phase::stopping)
    return;
  if (record.phase == cluster_phase::provisioning)
    shed_new_nodes(state, reason, now);
  // It could bill for as long as the cluster rests.
  for (const auto& node : record.nodes)
    if (node.is_wreck)
      retire(state, node);
  // A failed cluster has never been up, but from now on its disks must not be left for another offer's.
  record.first_up_at = record.first_up_at.value_or(now);
  record.added_ports = record.open_ports;
  record.retry_at.reset();
  record.retry_until_up = false;
  record.error.reset();
  state.offers.reset();
  enter(record, cluster_phase::stopping, now);
}

void call_off_stop(cluster& state, const std::string& user, timestamp now) {
  cancel_requests(state, request_kind::stop, "the cluster was started by " + user, now);
  // What was seen of the nodes during the stop was passed over, and the provider may have taken it for some.
  for (auto& node : state.record.nodes) {
    if (node.phase >= node_phase::stopped)
      continue;
    if (state.progress.nodes[node.name].power_error.empty())
      mark_stopped(state, node, now);
    else
      state.progress.list_again_at = now + node.settling_time;
  }
}

void stop_nodes(cluster& state, agenda& owed) {
  bool all_rest = true;
  for (const auto& node : state.record.nodes) {
    if (node.phase >= node_phase::stopped)
      continue;
    all_rest = false;
    if (owed.begin(state.progress.nodes[node.name].power)) {
      owed.effects.emplace_back(effects::close_link{node.ref()});
      owed.effects.emplace_back(effects::to_provider{node.account, effects::power{node.ref(), false}});
    }
  }
  if (all_rest)
    come_to_rest(state, owed.now);
}

void wake_nodes(cluster& state, agenda& owed) {
  for (const auto& node : state.record.nodes) {
    auto& progress = state.progress.nodes[node.name];
    if (!node.is_waking || node.phase != node_phase::starting || !owed.begin(progress.power))
      continue;
    progress.waking_since = progress.waking_since.value_or(owed.now);
    owed.effects.emplace_back(effects::to_provider{node.account, effects::power{node.ref(), true}});
  }
}

void on_switched(cluster& state, const events::switched& news, timestamp now) {
  auto& record = state.record;
  auto* node = find_node(record, news.node);
  if (node == nullptr)
    return;
  const auto& answer = news.outcome;
  auto& progress = state.progress.nodes[news.node];
  progress.power.failed(now, 500ms, answer ? 5s : 30s);
  progress.power_error = answer ? "" : answer.error().message;
  if (news.was_start && (answer || answer.error().code == ec::outcome_unknown))
    progress.may_wake_until = now + node->settling_time;
  if (answer && answer->state >= instance_state::broken)
    return lose(*node, answer->reason, now);
  if (node->phase == node_phase::lost)
    return;
  const bool awaits_start = node->is_waking && node->phase == node_phase::starting;
  if (!news.was_start) {
    if (answer && record.phase == cluster_phase::stopping)
      on_stop_answered(state, *node, *answer, now);
  } else if (awaits_start && answer) {
    on_start_answered(state, *node, *answer, now);
  } else if (awaits_start && record.phase == cluster_phase::provisioning && !record.retry_at &&
             !may_work_again(answer.error())) {
    fail_attempt(state, record.leading_attempt, answer.error(), now);
  }
}

void notice_outside_stop(cluster& state, timestamp now) {
  auto& record = state.record;
  const auto count = [&](node_phase phase) {
    return std::ranges::count(record.nodes, phase, &node_record::phase);
  };
  if ((record.phase != cluster_phase::up && record.phase != cluster_phase::failed) ||
      count(node_phase::stopped) == 0 ||
      count(node_phase::stopped) + count(node_phase::lost) < std::ssize(record.nodes))
    return;
  record.stop_cause =
      record.autostop && record.offer.can_end_itself
          ? "its nodes stopped themselves while the daemon was away, or were stopped from outside"
          : "its nodes were stopped from outside";
  abandon_jobs(state, job_state::failed, "its end went unseen: " + record.stop_cause, now);
  begin_stop(state, record.stop_cause, now);
}

} // namespace aloft
