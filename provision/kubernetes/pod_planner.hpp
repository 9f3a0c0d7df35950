#pragma once

#include "provision/kubernetes/gpu_survey.hpp"
#include "provision/kubernetes/live_index.hpp"
#include "provision/kubernetes/pod_spec.hpp"

namespace aloft::kubernetes {

/// Turns a request into pods that suit the cluster as it is, or says at once why none can run there.
class pod_planner {
public:
  pod_planner(api& server, live_index& index, std::string owner);

  awaitable<result<pod_specs>> specify(const create_request& request);

private:
  std::string owner_;
  gpu_survey gpus_;
};

} // namespace aloft::kubernetes
