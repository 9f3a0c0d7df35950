#pragma once

#include "agent/protocol/messages.hpp"
#include "agent/step_directory.hpp"

namespace aloft::agent {

/// Claims the step and starts its supervisor, unless it was claimed before. The supervisor is no child of
/// ours, and shares no session or stream with us.
result<void> start_step(const node& here, const step_directory& step, const protocol::run& work);

/// `aloft-agent supervise`, which only start_step() can call: it runs the step, keeps its output, records
/// its end, and returns when the last of its processes has gone.
result<void> supervise(const node& here, const step_directory& step);

} // namespace aloft::agent
