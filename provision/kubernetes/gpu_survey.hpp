#pragma once

#include "provision/kubernetes/api.hpp"
#include "provision/kubernetes/gpu_labels.hpp"

namespace aloft::kubernetes {

/// What a cluster's nodes say of their GPUs. One listing serves the creates of the next few seconds.
class gpu_survey {
public:
  explicit gpu_survey(api& server) : server_{server} {}

  awaitable<result<gpu_placement>> place(std::string model);

private:
  awaitable<result<void>> refresh();
  result<gpu_placement> place_as_known(const std::string& model) const;

  api& server_;
  /// Nothing if we may not list nodes.
  std::optional<std::set<gpu_label>> labels_;
  bool has_nvidia_runtime_ = false;
  std::chrono::steady_clock::time_point fresh_until_;
  io::single_flight<void> refreshing_;
};

} // namespace aloft::kubernetes
