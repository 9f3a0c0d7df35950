#include "provision/kubernetes/shared_objects.hpp"

namespace aloft::kubernetes {

awaitable<result<void>> shared_objects::prepare(const create_request&) {
  co_return result<void>{};
}

awaitable<result<deletion>> shared_objects::release(cluster_id) {
  co_return deletion::complete;
}

awaitable<result<std::vector<aloft::api::endpoint>>> shared_objects::endpoints(endpoint_query query) {
  co_return aloft::api::endpoints_at(query.address, query.ports);
}

} // namespace aloft::kubernetes
