#pragma once

#include "core/cluster/commands.hpp"
#include "core/cluster/state.hpp"

/// Turns a command into a request, and the job or the change that it asks for. A refusal changes nothing.
namespace aloft {

/// A new cluster for a launch.
result<cluster> found_cluster(const command& launch, const cluster_id& id, timestamp now);

result<void> admit(cluster& state, const command& order, timestamp now);

/// Whether the caller may run this job on an existing cluster. Nothing is ever resized.
result<void> check_fit(const std::string& cluster_name, const offer& node, int num_nodes,
                       const job_request& job, const caller& by);

failure no_such_cluster(const std::string& name);
failure not_your_cluster(const std::string& name);

} // namespace aloft
