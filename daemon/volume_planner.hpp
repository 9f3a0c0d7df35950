#pragma once

#include "core/task/load.hpp"
#include "core/volume/mounts.hpp"
#include "daemon/services.hpp"

/// The part of planning that concerns a task's volumes.
namespace aloft::daemon {

/// `defaults` is the daemon's config alone, which tells what the task itself has chosen.
awaitable<result<volume_plan>> plan_mounts(services& daemon, const loaded_task& loaded,
                                           const config& defaults, const caller& by);

/// Whether a new cluster could have the volumes now. It only spares the user an upload and a failed launch:
/// admission checks our holds again, and the provider's create its own users.
awaitable<result<void>> check_availability(services& daemon, const launch_command& launch,
                                           const volume_plan& mounts, const caller& by);

/// For an exec, which mounts nothing: a line for each of the task's volumes that the cluster lacks.
std::vector<std::string> unmounted_volumes(const task& work, const actors::cluster_summary& cluster);

} // namespace aloft::daemon
