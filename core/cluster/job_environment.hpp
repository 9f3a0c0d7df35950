#pragma once

#include "core/cluster/state.hpp"

namespace aloft {

/// All that a node needs for one step of an active job: its files, its script and its variables.
step make_step(const cluster_record& record, const job& active, const step_id& which);

} // namespace aloft
