#include "provision/kubernetes/gpu_survey.hpp"

#include "os/system.hpp"

namespace aloft::kubernetes {
namespace {

constexpr duration survey_lifetime = 15s;

} // namespace

awaitable<result<gpu_placement>> gpu_survey::place(std::string model) {
  // A refusal is never made from memory, since the node may just have joined.
  if (std::chrono::steady_clock::now() >= fresh_until_ || !place_as_known(model))
    ALOFT_CO_TRY(co_await refreshing_.run(refresh()));
  co_return place_as_known(model);
}

awaitable<result<void>> gpu_survey::refresh() {
  const auto nodes = co_await server_.list<node>("/api/v1/nodes");
  if (!nodes && nodes.error().code != ec::forbidden)
    co_return fail(nodes.error());
  const auto runtime = co_await server_.call("GET", "/apis/node.k8s.io/v1/runtimeclasses/nvidia");
  if (!runtime && runtime.error().code != ec::not_found && runtime.error().code != ec::forbidden)
    co_return fail(runtime.error());
  labels_ = nodes ? std::optional{gpu_labels_of(nodes->items)} : std::nullopt;
  has_nvidia_runtime_ = runtime.has_value();
  fresh_until_ = std::chrono::steady_clock::now() + survey_lifetime;
  co_return result<void>{};
}

result<gpu_placement> gpu_survey::place_as_known(const std::string& model) const {
  ALOFT_LET(placement, place_gpus(model, labels_ ? *labels_ : likely_gpu_labels(model)));
  if (auto custom = os::environment_variable("CUSTOM_GPU_RESOURCE_KEY"))
    placement.resource = std::move(*custom);
  if (has_nvidia_runtime_ && placement.resource.starts_with("nvidia.com/"))
    placement.runtime_class = "nvidia";
  return placement;
}

} // namespace aloft::kubernetes
