#include "core/cluster/ceilings.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/cluster/autostop.hpp"
#include "core/cluster/history.hpp"
#include "core/cluster/power.hpp"
#include "core/cluster/requests.hpp"

namespace aloft {
namespace {

/// Other clusters spend the same money, so nothing tells one cluster when it runs out.
constexpr duration spending_check_interval = 1min;
/// Somebody may have started a stopped node while the daemon was away.
constexpr duration time_for_a_listing = 30min;

void tell(cluster& state, const std::string& news, timestamp now) {
  note(state, news, now);
  for (auto& [id, request] : state.requests)
    add_once(request.view.notices, news);
}

void cap_idle_time(cluster& state, const budget_terms::term<std::chrono::minutes>& ceiling, timestamp now) {
  auto& record = state.record;
  if (record.autostop && record.autostop->idle <= ceiling.value)
    return;
  const auto wanted = record.autostop.value_or(autostop_rule{.down = !record.offer.can_stop});
  // Whoever chose to have running jobs ignored did not choose this time.
  set_autostop(state, {true, ceiling.value, wanted.down, idle_test::jobs_and_ssh});
  tell(state,
       fmt::format("autostop is set to {}, as {} requires", to_string(*record.autostop), ceiling.source),
       now);
}

void warn_if_unstoppable(cluster& state, const std::string& budget, timestamp now) {
  auto& record = state.record;
  if (record.offer.can_stop || record.offer.price_usd_per_hour == 0 ||
      std::exchange(record.goes_when_spent, true))
    return;
  tell(
      state,
      fmt::format("nodes that cannot be stopped, as these, are deleted if {} runs out for the month", budget),
      now);
}

void end_spending(cluster& state, const budget_terms::term<spent_action>& spent, timestamp now) {
  auto& record = state.record;
  const bool holds_work =
      record.manager.empty() && (record.first_up_at || record.phase == cluster_phase::failed);
  const bool stops = holds_work && record.offer.can_stop;
  const bool may_delete = spent.value == spent_action::down ||
                          (spent.value == spent_action::down_if_told && record.goes_when_spent);
  if (holds_work && !stops && !may_delete)
    return;
  record.stop_cause = fmt::format("{} is spent for this month", spent.source);
  (stops ? begin_stop : begin_teardown)(state, record.stop_cause, now);
}

void delete_if_long_stopped(cluster& state, const budget_terms::term<std::chrono::days>& longest,
                            agenda& owed) {
  auto& record = state.record;
  const auto rests = [](const node_record& node) { return node.phase >= node_phase::stopped; };
  const auto looked_at = state.progress.resumed_at.value_or(record.since) + time_for_a_listing;
  if (!owed.reached(std::max(record.since + longest.value, looked_at)) ||
      !state.progress.provider_error.empty() || !std::ranges::all_of(record.nodes, rests))
    return;
  record.stop_cause = fmt::format("it was stopped for {} days, which is all that {} allows",
                                  longest.value.count(), longest.source);
  begin_teardown(state, record.stop_cause, owed.now);
}

} // namespace

result<void> claim_first_share(const cluster& state, budget_ledger& budgets, timestamp now) {
  const auto& record = state.record;
  result<void> first;
  for (const auto& one : *state.offers) {
    const auto nodes = record.num_nodes / record.offer.hosts_per_node * one.hosts_per_node;
    auto claimed = budgets.claim(record, share_of(one, nodes), now);
    if (claimed || record.retry_until_up)
      return {};
    if (first)
      first = std::move(claimed);
  }
  budgets.forget(record.id, now);
  return first;
}

result<void> check_ceilings(const cluster_record& record, const command& order, const budget_ledger& budgets,
                            timestamp now) {
  if (!order.manager.empty() || !order.by.may_touch(record.owner))
    return {};
  const auto terms = budgets.terms_for(record.owner, now);
  if (terms.spent && record.meter.usd_per_hour > 0 &&
      (order.kind() == request_kind::launch || order.kind() == request_kind::exec))
    return fail(ec::quota_exceeded, fmt::format("{} is spent for this month", terms.spent->source),
                "a cluster that costs money takes no more jobs; ask an admin to raise the cap");
  const auto* change = std::get_if<autostop_command>(&order.action);
  const auto& ceiling = terms.longest_idle;
  if (change == nullptr || !ceiling || (change->wanted.enabled && change->wanted.idle <= ceiling->value))
    return {};
  return fail(
      ec::quota_exceeded,
      fmt::format("{} allows a cluster to be idle for {} minutes", ceiling->source, ceiling->value.count()),
      "choose a shorter time, or ask an admin to raise the cap");
}

void enforce_ceilings(cluster& state, agenda& owed, const budget_ledger& budgets) {
  const auto& record = state.record;
  const auto terms = budgets.terms_for(record.owner, owed.now);
  if (terms.longest_stopped && record.phase == cluster_phase::stopped)
    delete_if_long_stopped(state, *terms.longest_stopped, owed);
  // A managed job ends its own cluster, and a pool would only replace an idle worker.
  if (terms.longest_idle && record.manager.empty() &&
      (record.phase == cluster_phase::up || record.phase == cluster_phase::failed))
    cap_idle_time(state, *terms.longest_idle, owed.now);
  if (terms.deletes_unstoppable && record.manager.empty() && record.phase == cluster_phase::provisioning &&
      !record.first_up_at)
    warn_if_unstoppable(state, *terms.deletes_unstoppable, owed.now);
  if (!terms.has_monthly_cap || record.meter.usd_per_hour == 0 || record.phase == cluster_phase::stopping ||
      record.phase >= cluster_phase::terminating)
    return;
  owed.reached(owed.now + spending_check_interval);
  if (terms.spent)
    end_spending(state, *terms.spent, owed.now);
}

} // namespace aloft
