#pragma once

#include "core/cluster/lifecycle.hpp"

namespace aloft {

void end_request(request_record& request, request_state state, const std::optional<failure>& why,
                 timestamp now);

/// Ends the open requests whose work is done, and says of the others what they wait for.
void advance_requests(cluster& state, agenda& owed);

} // namespace aloft
