#pragma once

#include "provision/kubernetes/api.hpp"
#include "provision/volume_service.hpp"

namespace aloft::kubernetes {

/// The PersistentVolumeClaims of one namespace.
class claims final : public volume_service {
public:
  claims(api& server, std::string owner) : server_{server}, owner_{std::move(owner)} {}

  /// Makes the request's ephemeral claims, with the labels of shared_metadata, by which they are released.
  awaitable<result<void>> prepare(const create_request& request);

private:
  [[maybe_unused]] api& server_;
  std::string owner_;
};

} // namespace aloft::kubernetes
