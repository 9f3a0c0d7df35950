#pragma once

#include "io/event_loop.hpp"

namespace aloft::daemon {

/// Gives the system back what a burst of work took, which the allocator would keep. Never returns.
awaitable<void> return_spare_memory(io::event_loop& loop);

} // namespace aloft::daemon
