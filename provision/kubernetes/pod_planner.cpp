#include "provision/kubernetes/pod_planner.hpp"

namespace aloft::kubernetes {

pod_planner::pod_planner(api& server, live_index&, std::string owner)
    : owner_{std::move(owner)}, gpus_{server} {}

awaitable<result<pod_specs>> pod_planner::specify(const create_request& request) {
  if (request.offer.accelerator.empty())
    co_return build_pods(request, owner_, {});
  ALOFT_CO_LET(placement, co_await gpus_.place(request.offer.accelerator));
  co_return build_pods(request, owner_, placement);
}

} // namespace aloft::kubernetes
