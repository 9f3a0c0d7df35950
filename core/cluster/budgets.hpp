#pragma once

#include <memory>

#include "core/cluster/record.hpp"
#include "core/config/budgets.hpp"

namespace aloft {

/// What a cluster's nodes take out of a budget, from the moment that they are intended.
struct budget_share {
  double usd_per_hour = 0;
  double gpus = 0;
};

budget_share share_of(const offer& node, int nodes);
/// Not of the nodes that a launch has left behind, or it could never fail over within a tight cap.
budget_share share_of(const cluster_record& record);

/// What the budgets of a cluster's owner and workspace ask of it, beyond admission.
struct budget_terms {
  template <class Value>
  struct term {
    Value value;
    /// As in `the budget of user "ann"`.
    std::string source;
  };
  std::optional<term<std::chrono::minutes>> longest_idle;
  std::optional<term<std::chrono::days>> longest_stopped;
  /// Set once a month's money is spent.
  std::optional<term<spent_action>> spent;
  bool has_monthly_cap = false;
  /// The budget, if any, that would delete a new cluster which cannot be stopped.
  std::optional<std::string> deletes_unstoppable;
};

struct budget_usage {
  budget_caps caps;
  budget_share share;
  double usd_this_month = 0;
  daily_usd usd_by_day;
};

/// The sums, by user and by workspace, of what the clusters' records say. It stores nothing: a cluster's
/// share is its record, and so is written with its request. May be used from any thread.
class budget_ledger {
public:
  budget_ledger();
  ~budget_ledger();

  void set_rules(budget_rules rules);

  /// Starts afresh, from the clusters that are gone. Each live one is then settled.
  void open(const std::vector<past_spending>& past);

  /// Raises the cluster's share to `wanted`, or fails with `quota_exceeded` if that would break a cap. What
  /// it holds already is never refused.
  result<void> claim(const cluster_record& record, budget_share wanted, timestamp now);

  /// Whether the caps on GPUs and on the hour would allow it, if nothing else ran.
  result<void> check_room(const user& owner, budget_share wanted) const;

  /// Takes the share and the cost from a record that has been stored.
  void settle(const cluster_record& record, timestamp now);
  /// For a cluster that has no record, or no longer.
  void forget(const cluster_id& id, timestamp now);

  budget_terms terms_for(const user& owner, timestamp now) const;

  budget_usage usage_of_user(const user& who, timestamp now) const;
  budget_usage usage_of_workspace(const std::string& name, timestamp now) const;
  /// All who have had a cluster lately.
  std::vector<user> users() const;

private:
  struct books;
  std::unique_ptr<books> books_;
};

} // namespace aloft
