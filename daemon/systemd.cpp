#include "daemon/systemd.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <systemd/sd-daemon.h>

#include "actors/log.hpp"

namespace aloft::daemon::systemd {

result<std::optional<listener>> inherited_socket() {
  const int count = ::sd_listen_fds(1);
  if (count <= 0)
    return std::nullopt;
  sockaddr_un address{};
  socklen_t size = sizeof address - 1;
  if (count > 1 || ::sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, nullptr, 0) <= 0 ||
      ::getsockname(SD_LISTEN_FDS_START, reinterpret_cast<sockaddr*>(&address), &size) != 0)
    return fail(ec::invalid, "systemd passed something other than one listening Unix socket",
                "give aloftd.socket one ListenStream=, with a path");
  return listener{os::descriptor{SD_LISTEN_FDS_START}, address.sun_path};
}

void notify(const std::string& state) {
  ::sd_notify(0, state.c_str());
}

awaitable<void> keep_watchdog_quiet(services& daemon) {
  std::uint64_t microseconds = 0;
  if (::sd_watchdog_enabled(0, &microseconds) <= 0)
    co_return;
  while (true) {
    if (const auto health = co_await daemon.check_health())
      notify("WATCHDOG=1");
    else
      actors::log(actors::severity::error, "", "", "the health check failed: " + health.error().message);
    co_await io::sleep_for(duration{microseconds / 3});
  }
}

} // namespace aloft::daemon::systemd
