#include "provision/kubernetes/pod_volumes.hpp"

namespace aloft::kubernetes {

result<void> mount_volumes(nlohmann::json&, const create_request&) {
  return {};
}

} // namespace aloft::kubernetes
