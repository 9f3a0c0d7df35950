#include "provision/kubernetes/listing/pod_demand.hpp"

#include <algorithm>

#include "provision/kubernetes/listing/quantity.hpp"

namespace aloft::kubernetes {

void pod_demand::request(std::string_view resource, std::int64_t amount) {
  auto& of = sum_of(resource);
  of.stated = amount;
  of.is_requested = true;
}

void pod_demand::limit(std::string_view resource, std::int64_t amount) {
  if (auto& of = sum_of(resource); !of.is_requested)
    of.stated = amount;
}

void pod_demand::end_container(role played) {
  for (auto& each : sums_) {
    const auto amount = std::exchange(each.stated, 0);
    each.is_requested = false;
    if (played == role::container)
      each.containers = capped_sum(each.containers, amount);
    else if (played == role::sidecar)
      each.sidecars = capped_sum(each.sidecars, amount);
    else
      each.busiest_step = std::max(each.busiest_step, capped_sum(each.sidecars, amount));
  }
}

void pod_demand::overhead(std::string_view resource, std::int64_t amount) {
  sum_of(resource).overhead = amount;
}

std::vector<std::pair<std::string, std::int64_t>> pod_demand::totals() const {
  std::vector<std::pair<std::string, std::int64_t>> held;
  for (const auto& each : sums_) {
    const auto peak = std::max(capped_sum(each.containers, each.sidecars), each.busiest_step);
    if (const auto total = capped_sum(peak, each.overhead); total > 0)
      held.emplace_back(each.resource, (total - 1) / 1000 + 1);
  }
  std::ranges::sort(held);
  return held;
}

pod_demand::sum& pod_demand::sum_of(std::string_view resource) {
  const auto found = std::ranges::find(sums_, resource, &sum::resource);
  return found != sums_.end() ? *found : sums_.emplace_back(sum{std::string{resource}});
}

} // namespace aloft::kubernetes
