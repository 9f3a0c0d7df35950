#pragma once

#include "provision/kubernetes/api.hpp"
#include "provision/volume_service.hpp"

namespace aloft::kubernetes {

/// The PersistentVolumeClaims of one namespace.
class claims final : public volume_service {
public:
  claims(api& server, std::string owner) : server_{server}, owner_{std::move(owner)} {}

  /// Refuses named claims that new pods cannot have. Then makes the request's ephemeral claims, with the
  /// labels of shared_metadata, by which they are released.
  awaitable<result<void>> prepare(const create_request& request);

  result<void> validate(const volume_definition& wanted) const override;
  std::chrono::seconds settling_time() const override;
  awaitable<result<volume_creation>> create(volume_record subject) override;
  awaitable<result<deletion>> remove(volume_record subject) override;
  awaitable<result<std::vector<volume_sighting>>> survey(std::vector<std::string> ids,
                                                         bool with_users) override;

private:
  api& server_;
  std::string owner_;
};

} // namespace aloft::kubernetes
