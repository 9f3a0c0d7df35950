#include "provision/kubernetes/live_index.hpp"

namespace aloft::kubernetes {

awaitable<result<const gpu_ledger*>> live_index::current(need) {
  co_return fail(ec::forbidden, "the nodes are not indexed");
}

} // namespace aloft::kubernetes
