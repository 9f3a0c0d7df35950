#include "provision/kubernetes/claims.hpp"

namespace aloft::kubernetes {

awaitable<result<void>> claims::prepare(const create_request&) {
  co_return result<void>{};
}

} // namespace aloft::kubernetes
