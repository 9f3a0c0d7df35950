#include "core/cluster/autostop.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/cluster/jobs.hpp"
#include "core/cluster/power.hpp"
#include "core/cluster/requests.hpp"

namespace aloft {
namespace {

/// A daemon that is there always acts first.
constexpr std::chrono::seconds fallback_grace = 10min;
/// A node that cannot be reached holds up jobs and requests no longer than this.
constexpr int most_arming_failures = 3;

bool has_session(const cluster& state, const autostop_rule& rule) {
  return rule.wait_for == idle_test::jobs_and_ssh && !state.progress.nodes_in_session.empty();
}

bool is_busy(const cluster& state, const autostop_rule& rule) {
  const auto phase = state.record.phase;
  return (phase != cluster_phase::up && phase != cluster_phase::failed) || has_session(state, rule) ||
         (rule.wait_for != idle_test::none && has_unfinished_jobs(state));
}

bool runs_a_step(const cluster& state, const node_record& node) {
  return std::ranges::any_of(state.jobs, [&](const auto& entry) {
    const auto& job = entry.second.record;
    return is_active(job) && std::ranges::any_of(steps_of(job, stage_of(job)), [&](const step_record& step) {
             return step.node == node.name && !step.end;
           });
  });
}

/// An agent sees only its own node's work, so while the cluster works, only those that share in it are armed.
std::optional<fallback> wanted_fallback(const cluster& state, const node_record& node) {
  const auto& record = state.record;
  if (!record.autostop || !record.offer.can_end_itself || record.phase == cluster_phase::provisioning)
    return std::nullopt;
  const auto& rule = *record.autostop;
  const bool in_session = has_session(state, rule);
  if (record.num_nodes > 1 && (in_session || has_unfinished_jobs(state)) && !runs_a_step(state, node) &&
      !(in_session && !has_unfinished_jobs(state) && state.progress.nodes_in_session.contains(node.name)))
    return std::nullopt;
  return fallback{rule.idle + fallback_grace, rule.wait_for == idle_test::jobs_and_ssh, rule.down};
}

const fallback_progress& fallback_of(const cluster& state, const node_record& node) {
  static const fallback_progress none;
  const auto found = state.progress.nodes.find(node.name);
  return found == state.progress.nodes.end() ? none : found->second.fallback;
}

bool needs_arming(const cluster& state, const node_record& node) {
  if (node.phase != node_phase::ready)
    return false;
  const auto wanted = wanted_fallback(state, node);
  const auto& progress = fallback_of(state, node);
  return wanted ? !progress.is_confirmed || progress.asked != wanted : node.may_be_armed;
}

void forget_fallbacks(cluster& state) {
  for (auto& [name, node] : state.progress.nodes)
    node.fallback.forget();
}

std::string minutes_text(std::chrono::seconds time) {
  const auto hours = time / 1h;
  const auto minutes = time % 1h / 1min;
  return hours == 0 ? fmt::format("{}m", minutes)
                    : fmt::format("{}h{}", hours, minutes == 0 ? "" : fmt::format(" {}m", minutes));
}

} // namespace

result<void> check_autostop(const offer& node, const autostop_request& wanted) {
  if (!wanted.enabled || wanted.down || node.can_stop)
    return {};
  return fail(ec::unsupported,
              fmt::format("such {}nodes on {} cannot be stopped, so autostop can only delete them",
                          node.spot ? "spot " : "", node.account.provider),
              "add --down, or `down: true` under autostop");
}

void set_autostop(cluster& state, const autostop_request& wanted) {
  auto& record = state.record;
  record.autostop.reset();
  if (wanted.enabled)
    record.autostop = {wanted.idle, wanted.down, wanted.wait_for};
  record.idle_since.reset();
  // The agents' clocks must not be ahead of ours.
  forget_fallbacks(state);
}

void watch_for_idleness(cluster& state, agenda& owed) {
  auto& record = state.record;
  if (!record.autostop || is_busy(state, *record.autostop))
    return record.idle_since.reset();
  const auto rule = *record.autostop;
  if (!record.idle_since) {
    record.idle_since = owed.now;
    // A job or a terminal may have rebooted a node, which disarms it.
    forget_fallbacks(state);
  }
  if (!owed.reached(*record.idle_since + rule.idle))
    return;
  record.idle_since.reset();
  record.stop_cause =
      fmt::format("{} after {} idle", rule.down ? "autodown" : "autostop", minutes_text(rule.idle));
  if (rule.down)
    begin_teardown(state, record.stop_cause, owed.now);
  else
    begin_stop(state, record.stop_cause, owed.now);
}

void arm_fallbacks(cluster& state, agenda& owed) {
  auto& record = state.record;
  if (record.phase > cluster_phase::failed)
    return;
  for (auto& node : record.nodes) {
    if (!needs_arming(state, node))
      continue;
    auto& progress = state.progress.nodes[node.name].fallback;
    if (!owed.begin(progress.call))
      continue;
    progress.asked = wanted_fallback(state, node);
    progress.is_confirmed = false;
    progress.is_stale = false;
    node.may_be_armed = true;
    node.may_delete_itself |= progress.asked && progress.asked->deletes;
    owed.effects.emplace_back(effects::arm{node.ref(), progress.asked});
  }
}

void on_armed(cluster& state, const events::armed& news, timestamp now) {
  const auto node = std::ranges::find(state.record.nodes, news.node, &node_record::name);
  if (node == state.record.nodes.end())
    return;
  auto& progress = state.progress.nodes[news.node].fallback;
  if (!news.outcome) {
    progress.call.failed(now, 500ms, 5min);
    progress.error = news.outcome.error().message;
    return;
  }
  progress.call = {};
  progress.error.clear();
  progress.is_confirmed = !progress.is_stale;
  if (progress.is_confirmed) {
    node->may_be_armed = progress.asked.has_value();
    node->may_delete_itself = progress.asked && progress.asked->deletes;
  }
}

bool fallbacks_are_settled(const cluster& state) {
  return std::ranges::none_of(state.record.nodes, [&](const node_record& node) {
    return needs_arming(state, node) && fallback_of(state, node).call.failures < most_arming_failures;
  });
}

result<void> check_autodown_is_off(const cluster& state) {
  const auto& record = state.record;
  for (const auto& node : record.nodes)
    if (node.may_delete_itself && needs_arming(state, node) && !(record.autostop && record.autostop->down))
      return fail(ec::unavailable,
                  fmt::format("the node {} may still delete itself when it is idle or powered off: {}",
                              node.name, fallback_of(state, node).error),
                  "the change is stored, and the daemon keeps trying; run this again to see whether it has "
                  "got through");
  return {};
}

std::optional<std::string> autostop_caveat(const cluster& state) {
  const auto& record = state.record;
  for (const auto& node : record.nodes)
    if (const auto& error = fallback_of(state, node).error; !error.empty() && needs_arming(state, node))
      return fmt::format("the node {} has not confirmed {}, and will be asked again: {}", node.name,
                         wanted_fallback(state, node) ? "that it ends itself if the daemon is away"
                                                      : "that it will no longer end itself",
                         error);
  if (record.autostop && !record.offer.can_end_itself)
    return fmt::format(
        "these nodes on {} cannot end themselves, so autostop works only while the daemon runs",
        record.offer.account.provider);
  return std::nullopt;
}

std::string to_string(const autostop_rule& rule) {
  return minutes_text(rule.idle) + (rule.down ? " (down)" : "");
}

} // namespace aloft
