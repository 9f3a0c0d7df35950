#pragma once

#include "core/task/task.hpp"
#include "core/volume/state.hpp"

namespace aloft {

/// What a task's `volumes` come to.
struct volume_plan {
  std::vector<volume_use> uses;
  /// The volumes that it names, each once. All are in one place, and the task can run nowhere else.
  std::vector<volume_record> named;

  /// Whether the volumes leave an alternative, or an offer, possible.
  result<void> check(const infra& place) const;
  bool allows(const offer& node) const;
};

/// Refuses what no cluster could mount. Whether others hold the volumes is for check_holds to say.
result<volume_plan> plan_volumes(const task& work, const volume_table& volumes, const caller& by);

} // namespace aloft
