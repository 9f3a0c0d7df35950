#pragma once

#include "daemon/services.hpp"

namespace aloft::daemon {

awaitable<result<volume_census>> count_volumes(services& daemon);

/// By the volume's name.
using volume_sightings = std::map<std::string, result<volume_sighting>>;

/// Asks each account once about those that are created, all side by side. A silent one is given up on.
awaitable<volume_sightings> survey_volumes(services& daemon, std::vector<volume_record> subjects,
                                           bool with_users);

} // namespace aloft::daemon
