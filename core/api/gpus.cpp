#include "core/api/gpus.hpp"

#include "core/json/codec.hpp"

namespace aloft::api {

std::vector<gpu_share> shares_of(const gpu_node& node) {
  std::vector<gpu_share> shares{{node.accelerator, node.resource, node.total, node.allocated, node.free}};
  shares.insert(shares.end(), node.others.begin(), node.others.end());
  return shares;
}

void add_share(gpu_node& node, gpu_share share) {
  if (!node.resource.empty()) {
    node.others.push_back(std::move(share));
    return;
  }
  node.accelerator = std::move(share.accelerator);
  node.resource = std::move(share.resource);
  node.total = share.total;
  node.allocated = share.allocated;
  node.free = share.free;
}

} // namespace aloft::api

namespace aloft {

ALOFT_JSON_CODEC(api::gpu_report);

} // namespace aloft
