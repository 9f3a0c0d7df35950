#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/base/reflect.hpp"

namespace aloft {

/// What becomes of the clusters that bill when a month's money is spent. `stop` deletes only those of managed
/// jobs and pools, and leaves running what cannot be stopped; `down` deletes that too. The default, which no
/// config can spell, deletes it if its launch said so.
ALOFT_ENUM(spent_action, keep, stop, down_if_told, down)

/// What one user, or all in one workspace, may use. What is not set has no cap.
struct budget_caps {
  std::optional<double> usd_per_hour;
  std::optional<double> gpus;
  /// In a calendar month, by UTC.
  std::optional<double> usd_per_month;
  std::optional<int> idle_minutes;
  std::optional<int> stopped_days;
  std::optional<spent_action> when_spent;
};
ALOFT_FIELDS(budget_caps, usd_per_hour, gpus, usd_per_month, idle_minutes, stopped_days, when_spent)

struct budget_rules {
  budget_caps each_user;
  /// By name, and in place of `each_user`.
  std::map<std::string, budget_caps> users;
  std::map<std::string, budget_caps> workspaces;
};

} // namespace aloft
