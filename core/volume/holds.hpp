#pragma once

#include "core/volume/state.hpp"

/// Who may mount a volume, and who stands in the way.
namespace aloft {

/// Whatever their fingerprints: a server that has moved has two, and only its provider can tell it from
/// another.
bool are_named_alike(const account& one, const account& other);

/// Whether both stand for the same data, as when one imports the other's claim.
bool share_storage(const volume_record& one, const volume_record& other);

/// The clusters that hold its storage, under whichever name. Sorted, each once.
std::vector<std::string> holders_of(const volume_record& subject, const volume_table& volumes,
                                    const std::vector<volume_hold>& holds);

/// The volume of that name, if the caller may mount it and its storage is not being made or deleted.
result<const volume_record*> find_mountable(const std::string& name, const volume_table& volumes,
                                            const caller& by);

/// Whether a new cluster may hold the volumes that its launch names.
result<void> check_holds(const launch_command& launch, const caller& by, const volume_table& volumes,
                         const std::vector<volume_hold>& holds);

/// Whether a cluster may mount a volume that the provider sees so. `users` must not list its own nodes.
result<void> check_sighting(const std::string& name, volume_access access, const volume_sighting& seen);

/// Refuses a deletion because of `users`, which is not empty.
failure volume_in_use(const std::string& name, const std::vector<volume_user>& users);
failure volume_in_use(const std::string& name, const std::vector<std::string>& clusters);

failure no_such_volume(const std::string& name);
failure not_your_volume(const std::string& name);

} // namespace aloft
