#pragma once

#include "daemon/services.hpp"

namespace aloft::daemon {

/// Deletes, now and then, the uploads that nobody has used for two weeks and no unfinished job needs.
awaitable<void> expire_uploads(services& daemon);

} // namespace aloft::daemon
