#pragma once

#include "core/cluster/lifecycle.hpp"

namespace aloft {

/// Starts the pending jobs that have room, by priority and then by submission, and says of the others
/// what they wait for. A job that waits for GPUs holds back later jobs that want GPUs, and no others.
void schedule(cluster& state, agenda& owed);

/// Moves the jobs that only wait behind others to the backlog. Their records must have been staged.
void park_backlog(cluster& state);
/// For whoever is about to look at all jobs, or to end them.
void recall_backlog(cluster& state);

/// The largest of `demands` that a node of this offer can meet.
std::optional<gpu_demand> choose_demand(const std::vector<gpu_demand>& demands, const offer& node);

} // namespace aloft
