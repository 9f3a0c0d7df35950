#pragma once

#include <optional>

#include "daemon/services.hpp"
#include "os/descriptor.hpp"

/// Without systemd, none of this does anything.
namespace aloft::daemon::systemd {

struct listener {
  os::descriptor socket;
  std::string path;
};
/// The socket that systemd listens on for us.
result<std::optional<listener>> inherited_socket();

void notify(const std::string& state);

/// Pats the watchdog for as long as the actors answer.
awaitable<void> keep_watchdog_quiet(services& daemon);

} // namespace aloft::daemon::systemd
