#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace aloft::kubernetes {

/// Adds up what a pod asks for as the scheduler does: the larger of its containers with its sidecars, and its
/// busiest init step with the sidecars that start before it; and its overhead on top. Amounts are
/// thousandths.
class pod_demand {
public:
  enum class role { container, sidecar, init_step };

  /// These two are about one container, until it is ended. Init containers must come in their order.
  void request(std::string_view resource, std::int64_t amount);
  void limit(std::string_view resource, std::int64_t amount);
  void end_container(role played);

  void overhead(std::string_view resource, std::int64_t amount);

  /// In whole devices, by resource key, without zeros.
  std::vector<std::pair<std::string, std::int64_t>> totals() const;
  void clear() { sums_.clear(); }

private:
  struct sum {
    std::string resource;
    std::int64_t stated = 0;
    bool is_requested = false;
    std::int64_t containers = 0;
    std::int64_t sidecars = 0;
    std::int64_t busiest_step = 0;
    std::int64_t overhead = 0;
  };

  sum& sum_of(std::string_view resource);

  std::vector<sum> sums_;
};

} // namespace aloft::kubernetes
