#include "provision/registry.hpp"

#include "provision/kubernetes/kubernetes.hpp"
#include "provision/local/local.hpp"

namespace aloft {

std::vector<std::unique_ptr<provider_kind>> make_provider_kinds(const provider_context& context) {
  std::vector<std::unique_ptr<provider_kind>> kinds;
  kinds.push_back(kubernetes::make_kind(context));
  kinds.push_back(local::make_kind(context));
  return kinds;
}

} // namespace aloft
