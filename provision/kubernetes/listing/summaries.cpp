#include "provision/kubernetes/listing/summaries.hpp"

#include <algorithm>

#include "provision/kubernetes/listing/pools.hpp"

namespace aloft::kubernetes {

bool tolerates(const std::vector<toleration>& tolerations, const taint& obstacle) {
  return std::ranges::any_of(tolerations, [&](const toleration& each) {
    if ((!each.effect.empty() && each.effect != obstacle.effect) ||
        (!each.key.empty() && each.key != obstacle.key))
      return false;
    return each.relation == "Exists" ||
           ((each.relation.empty() || each.relation == "Equal") && each.value == obstacle.value);
  });
}

bool accelerator_keys::contains(std::string_view resource) const {
  return resource == nvidia_resource || resource == amd_resource || resource == tpu_resource ||
         resource.starts_with(mig_resource_prefix) || (!configured.empty() && resource == configured);
}

} // namespace aloft::kubernetes
