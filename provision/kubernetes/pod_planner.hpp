#pragma once

#include "provision/kubernetes/fit.hpp"
#include "provision/kubernetes/live_index.hpp"
#include "provision/kubernetes/pod_spec.hpp"
#include "provision/kubernetes/recount.hpp"

namespace aloft::kubernetes {

/// Turns a request into pods that suit the cluster as it is, or says at once why none can run there.
class pod_planner {
public:
  pod_planner(api& server, live_index& index, std::string owner);

  /// For pods that fit, it seldom calls the server. A refusal is never made from memory.
  awaitable<result<pod_specs>> specify(const create_request& request);

  /// Fails if the index shows that `specify` would refuse. What it cannot tell counts as room.
  awaitable<result<void>> foresee_room(offer wanted, int num_nodes);

private:
  struct draft {
    pod_plan plan;
    pod_specs specs;
    kubernetes::fit fit;
  };

  /// By the placement that has the most room. `cluster` is null if its nodes cannot be seen.
  result<draft> best_draft(const create_request& request, const pod_details& details, pod_plan plan,
                           const gpu_ledger* cluster) const;
  /// The same by fresh listings, for when the index shows no room.
  awaitable<result<draft>> look_again(const create_request& request, const pod_details& details,
                                      pod_plan plan, result<draft> doubtful);
  /// What is still missing, once all that the index cannot know has been asked.
  awaitable<fit> confirm_lack(const create_request& request, const draft& planned, const gpu_ledger& cluster);
  awaitable<bool> could_preempt(pod_needs needs);
  awaitable<result<std::vector<pod>>> pods_of(cluster_id cluster);
  awaitable<result<pod_group>> group_for(const create_request& request);
  awaitable<result<void>> look_for_runtime();

  api& server_;
  live_index& index_;
  std::string owner_;
  recount recount_;
  bool has_nvidia_runtime_ = false;
  std::chrono::steady_clock::time_point runtime_known_until_;
  io::single_flight<void> looking_for_runtime_;
};

} // namespace aloft::kubernetes
