#pragma once

#include "provision/inventory.hpp"
#include "provision/kubernetes/live_index.hpp"

namespace aloft::kubernetes {

/// What a context has, in all of its namespaces.
class context_inventory final : public inventory {
public:
  context_inventory(api& server, live_index& index, std::string owner)
      : server_{server}, index_{index}, owner_{std::move(owner)} {}

  awaitable<result<aloft::api::gpu_report>> accelerators(std::shared_ptr<const config> settings) override;

  /// Without the right to list all pods, those of our namespace.
  awaitable<result<aloft::api::sighting_report>> clusters() override;

private:
  api& server_;
  live_index& index_;
  std::string owner_;
};

} // namespace aloft::kubernetes
