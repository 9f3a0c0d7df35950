#pragma once

#include "core/volume/record.hpp"
#include "provision/provider.hpp"

namespace aloft {

/// One account's volumes. Its calls are as a provider's. Nodes mount them through `provider::create`, which
/// also makes a cluster's ephemeral ones.
class volume_service {
public:
  virtual ~volume_service() = default;

  /// Whether the provider could take it. It asks no server.
  virtual result<void> validate(const volume_definition& wanted) const = 0;

  /// How long a create that went unanswered may still take effect.
  virtual std::chrono::seconds settling_time() const = 0;

  /// Adopts what bears the record's token already. For a volume that imports, it only finds the storage.
  /// Fails with `outcome_unknown` if the provider may have acted.
  virtual awaitable<result<volume_creation>> create(volume_record subject) = 0;

  /// Complete only when nothing bears the record's token; what was imported is never touched. Fails with
  /// `conflict` if, and only if, anyone's workload uses the volume and it was therefore left whole.
  virtual awaitable<result<deletion>> remove(volume_record subject) = 0;

  /// A sighting of each of these ids, in their order, from as many calls as for one. Finding their users
  /// means listing every workload.
  virtual awaitable<result<std::vector<volume_sighting>>> survey(std::vector<std::string> ids,
                                                                 bool with_users) = 0;
};

} // namespace aloft
