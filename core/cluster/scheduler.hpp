#pragma once

#include "core/cluster/lifecycle.hpp"

namespace aloft {

/// Starts the pending jobs that have room, by priority and then by submission, and says of the others
/// what they wait for. A job that waits for GPUs holds back later jobs that want GPUs, and no others.
void schedule(cluster& state, agenda& owed);

/// The largest of `demands` that a node of this offer can meet.
std::optional<gpu_demand> choose_demand(const std::vector<gpu_demand>& demands, const offer& node);

} // namespace aloft
