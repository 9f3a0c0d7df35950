#include <csignal>
#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

#include <boost/asio/signal_set.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <fmt/core.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "actors/log.hpp"
#include "core/base/text.hpp"
#include "core/base/version.hpp"
#include "daemon/api.hpp"
#include "daemon/event_callbacks.hpp"
#include "daemon/housekeeping.hpp"
#include "daemon/spare_memory.hpp"
#include "daemon/systemd.hpp"
#include "daemon/webhook.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "os/unix_socket.hpp"
#include "provision/config_file.hpp"
#include "storage/event_log.hpp"

namespace aloft::daemon {
namespace {

constexpr std::string_view usage = R"(usage: aloftd [--help | --version]

Runs aloft's daemon in the foreground, until SIGTERM. aloftctl starts one for you if none answers.
On SIGHUP it reads its config and its certificate again.

  ALOFT_HOME    holds config.yaml and the state (default: ~/.aloft)
  ALOFT_SOCKET  where to listen (default: $ALOFT_HOME/aloftd.sock), unless systemd passes a socket
)";

/// The lock lasts as long as the process, however that ends.
result<os::descriptor> lock_home(const os::home& home) {
  ALOFT_TRY(os::make_directories(home.root));
  ALOFT_LET(lock, os::open_file(home.lock(), O_RDWR | O_CREAT));
  // A daemon that was just killed takes a moment to let go.
  for (int tries = 0; ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK)
      return os::fail_with_errno("lock", home.lock());
    if (tries == 50)
      return fail(ec::conflict,
                  fmt::format("another aloftd (process {}) is already running on {}",
                              printable(trim(os::read_file(home.lock()).value_or("?"))), quote(home.root)),
                  "use that one, stop it with `aloftctl daemon stop`, or set another ALOFT_HOME");
    std::this_thread::sleep_for(20ms);
  }
  if (::ftruncate(lock.get(), 0) != 0)
    return os::fail_with_errno("write", home.lock());
  ALOFT_TRY(os::write_all(lock.get(), fmt::format("{}\n", ::getpid())));
  return std::move(lock);
}

void start_logging(const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("aloftd"));
  // The journal has times of its own.
  spdlog::set_pattern(os::environment_variable("JOURNAL_STREAM") ? "%l %v" : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                      spdlog::pattern_time_type::utc);
  actors::set_log_level(level);
}

result<systemd::listener> listen_in(const os::home& home) {
  const auto path = os::environment_variable("ALOFT_SOCKET").value_or(home.socket());
  if (os::connect_to(path))
    return fail(ec::conflict, fmt::format("another daemon is listening at {}", quote(path)),
                "set another ALOFT_SOCKET");
  ALOFT_LET(socket, os::listen_at(path, 0660));
  return systemd::listener{std::move(socket), path};
}

awaitable<void> reload_on_hangup(services& daemon, asio::signal_set& hangups) {
  while (true) {
    co_await hangups.async_wait(asio::use_awaitable);
    co_await daemon.current_config();
    co_await daemon.listener.reload_certificate();
  }
}

/// Stopping takes the same path as being killed: all that matters is stored, and jobs run on without us.
[[noreturn]] void serve_until_stopped(services& daemon, os::descriptor socket, bool owns_socket) {
  asio::signal_set signals{daemon.loop.executor(), SIGTERM, SIGINT};
  signals.async_wait([&](const boost::system::error_code&, int) { daemon.loop.stop(); });
  asio::signal_set hangups{daemon.loop.executor(), SIGHUP};
  daemon.loop.spawn(reload_on_hangup(daemon, hangups));
  // The other half of the descriptors is left for links, files and TCP.
  const auto most_connections = os::raise_open_file_limit() / 2;
  daemon.loop.spawn(serve_http(daemon.loop, std::move(socket), most_connections,
                               [&](exchange& http) { return handle(daemon, http); }));
  daemon.loop.spawn(systemd::keep_watchdog_quiet(daemon));
  daemon.loop.spawn(expire_old_data(daemon));
  daemon.loop.spawn(daemon.log_usage.keep_count());
  daemon.loop.spawn(return_spare_memory(daemon.loop));
  daemon.loop.spawn(run_event_callbacks(daemon));

  actors::log(actors::severity::info, "", "",
              fmt::format("aloftd {} is ready at {}", version(), daemon.socket_path));
  if (daemon.held)
    actors::log(actors::severity::warning, "", "",
                "the state was copied or restored, so nothing is done until `aloftctl daemon resume`");
  systemd::notify("READY=1");
  daemon.loop.run();

  systemd::notify("STOPPING=1");
  if (owns_socket)
    ::unlink(daemon.socket_path.c_str());
  if (const auto stamped = daemon.held ? result<void>{} : daemon.state.claim(); !stamped)
    actors::log(actors::severity::warning, "", "", stamped.error().message);
  actors::log(actors::severity::info, "", "", "aloftd has stopped");
  ::_exit(daemon.exit_code);
}

result<void> run() {
  ALOFT_LET(home, os::home::locate());
  const auto lock = lock_home(home);
  ALOFT_TRY(lock);
  ALOFT_LET(own_config, read_config(home));
  ALOFT_LET(configured, checked_config::from(own_config));
  const auto& settings = configured->settings;
  start_logging(settings.daemon.log_level);
  ALOFT_LET(state, storage::state_directory::open(home.state()));
  ALOFT_LET(inherited, systemd::inherited_socket());
  ALOFT_LET(listener, inherited ? std::move(*inherited) : listen_in(home));
  services daemon{home, listener.path, configured, std::move(state)};
  ALOFT_TRY(storage::event_log::trim(daemon.state.db(), daemon.world.events_kept));
  ALOFT_TRY(start_webhook(daemon, settings));
  ALOFT_TRY(daemon.start());
  serve_until_stopped(daemon, std::move(listener.socket), !inherited);
}

} // namespace
} // namespace aloft::daemon

int main(int argc, char** argv) {
  using namespace aloft;
  if (argc > 1) {
    const std::string_view argument = argc == 2 ? argv[1] : "";
    const bool is_known = argument == "--version" || argument == "--help" || argument == "-h";
    fmt::print(is_known ? stdout : stderr, "{}",
               argument == "--version" ? fmt::format("aloftd {}\n", version()) : daemon::usage);
    return is_known ? 0 : 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  // Until it is ready to reload.
  std::signal(SIGHUP, SIG_IGN);
  // By default each thread gets an arena, and each arena keeps its own high-water mark.
  ::mallopt(M_ARENA_MAX, 2);
  os::raise_open_file_limit();
  const auto why = daemon::run().error();
  fmt::print(stderr, "error: {}\n{}", why.message,
             why.hint.empty() ? "" : fmt::format("  hint: {}\n", why.hint));
  return 1;
}
