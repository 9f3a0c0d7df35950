#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/base/default_workspace.hpp"
#include "core/base/reflect.hpp"
#include "core/base/time.hpp"

namespace aloft {

/// A `job` is one of a cluster's, and a `task` one of a managed job that has several.
ALOFT_ENUM(event_kind, cluster, job, managed_job, task, pool, worker, volume)

namespace api {

/// A change of state. daemon/openapi.yaml describes each field.
struct event {
  /// Counts from 1, with no gaps. The store gives it.
  std::int64_t position = 0;
  timestamp at;
  event_kind kind = event_kind::cluster;
  std::string name;
  std::optional<std::int64_t> job;
  std::optional<int> task;
  std::optional<std::string> cluster;
  std::string state;
  std::optional<std::string> reason;
  std::string user;
  std::uint32_t uid = 0;
  std::string workspace = default_workspace;
};
ALOFT_FIELDS(event, position, at, kind, name, job, task, cluster, state, reason, user, uid, workspace)

} // namespace api
} // namespace aloft
