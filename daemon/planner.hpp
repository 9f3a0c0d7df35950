#pragma once

#include "core/api/submission.hpp"
#include "daemon/services.hpp"

namespace aloft::daemon {

/// Whether the submission must name uploads for its files, or is only being planned.
enum class uploads_are : bool { not_needed, needed };

/// Loads and checks what a client sent, and finds the offers for it. It creates and stores nothing.
awaitable<result<command>> plan(services& daemon, api::submission sent, caller by, uploads_are uploads);

/// Whether the disk has room for anything but a deletion. It blocks.
result<void> check_disk(const services& daemon);

/// Whether the config and the caller's rights allow this kind of provider.
result<void> check_allowed(const provider_kind& kind, const config& settings, const caller& by);

failure no_such_provider(const services& daemon, const std::string& name);

/// A client's config may not lend a user the daemon's rights, unless that user is an admin.
result<void> check_privileges(const config& settings, const caller& by);

} // namespace aloft::daemon
