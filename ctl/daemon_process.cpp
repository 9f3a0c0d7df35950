#include "ctl/daemon_process.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/process.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "os/unix_socket.hpp"

namespace aloft::ctl {
namespace {

using std::chrono::steady_clock;

constexpr auto service_socket = "/run/aloft/aloftd.sock";
constexpr auto daemon_patience = 60s;

std::string daemon_program() {
  const auto beside = os::parent_of(os::executable_path()) + "/aloftd";
  return ::access(beside.c_str(), X_OK) == 0 ? beside : "aloftd";
}

/// The daemon runs in `/`, where a relative path would mean something else.
std::optional<std::string> absolute_kubeconfig() {
  const auto list = os::environment_variable("KUBECONFIG");
  if (!list)
    return std::nullopt;
  std::vector<std::string> paths;
  for (const auto path : split(*list, ':'))
    if (!path.empty())
      paths.push_back(absolute_path(os::expand_home(std::string{path})));
  return join(paths, ":");
}

/// Whether a daemon has the home: one that is still starting, or has not finished stopping.
bool is_taken(const os::home& home) {
  const auto lock = os::open_file(home.lock(), O_RDONLY);
  return lock && ::flock(lock->get(), LOCK_SH | LOCK_NB) != 0;
}

/// The last lines that were written past `start`.
std::string end_of_log(int log, off_t start) {
  constexpr size_t most_lines = 10;
  std::string text(4096, '\0');
  start = std::max(start, ::lseek(log, 0, SEEK_END) - std::ssize(text));
  text.resize(std::max<ssize_t>(0, ::pread(log, text.data(), text.size(), start)));
  const auto lines = split(trim(text), '\n');
  return join({lines.end() - std::min<ssize_t>(std::ssize(lines), most_lines), lines.end()}, "\n");
}

bool is_running(int pid) {
  if (::kill(pid, 0) != 0 && errno == ESRCH)
    return false;
  // A zombie has let go of everything, and its parent may be slow to collect it.
  const auto status = os::read_file(fmt::format("/proc/{}/status", pid));
  return !status || !status->contains("\nState:\tZ") || !status->contains("\nThreads:\t1\n");
}

} // namespace

result<daemon_address> locate_daemon() {
  ALOFT_LET(far_away, locate_remote(!os::environment_variable("ALOFT_SOCKET")));
  if (far_away)
    return daemon_address{.remote = std::move(far_away)};
  const auto home = os::home::locate();
  if (const auto named = os::environment_variable("ALOFT_SOCKET")) {
    const auto socket = absolute_path(os::expand_home(*named));
    return daemon_address{socket, home && home->socket() == socket ? std::optional{*home} : std::nullopt};
  }
  if (!os::environment_variable("ALOFT_HOME") && os::exists(service_socket))
    return daemon_address{service_socket};
  ALOFT_TRY(home);
  return daemon_address{home->socket(), *home};
}

result<os::descriptor> start_daemon(const os::home& home) {
  ALOFT_TRY(os::make_directories(home.root));
  ALOFT_LET(turn, os::open_file(home.root + "/start.lock", O_RDWR | O_CREAT));
  const auto deadline = steady_clock::now() + daemon_patience;
  if (::flock(turn.get(), LOCK_EX) != 0)
    return os::fail_with_errno("lock", home.root + "/start.lock");
  ALOFT_LET(log, os::open_file(home.log(), O_RDWR | O_CREAT | O_APPEND));
  const auto log_start = ::lseek(log.get(), 0, SEEK_END);
  const auto see_log = "see " + quote(home.log());

  pid_t child = 0;
  for (int attempt = 1;; ++attempt) {
    if (auto socket = os::connect_to(home.socket()); socket || socket.error().code != ec::unavailable)
      return socket;
    if (steady_clock::now() > deadline)
      return fail(ec::failed,
                  fmt::format("aloftd did not answer within {} s of its start", daemon_patience / 1s),
                  see_log);
    if (int status = 0; child != 0 && ::waitpid(child, &status, WNOHANG) != 0) {
      child = 0;
      // A kill says nothing about whether it can start.
      const bool killed = WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM);
      if (!killed && !is_taken(home))
        return fail(ec::failed, "aloftd ended as it started\n" + end_of_log(log.get(), log_start), see_log);
    }
    if (child == 0 && !is_taken(home)) {
      const auto started = spawn({.words = {daemon_program()},
                                  .environment = {{"ALOFT_HOME", home.root},
                                                  {"ALOFT_SOCKET", {}},
                                                  {"KUBECONFIG", absolute_kubeconfig()}},
                                  .output = log.get(),
                                  .detached = true});
      if (!started)
        return fail(ec::failed, started.error().message, "install aloftd beside aloftctl, or on PATH");
      child = *started;
    }
    std::this_thread::sleep_for(attempt < 100 ? 3ms : 25ms);
  }
}

result<void> wait_until_gone(int pid) {
  const auto deadline = steady_clock::now() + daemon_patience;
  while (pid > 0 && is_running(pid)) {
    if (steady_clock::now() > deadline)
      return fail(ec::failed, fmt::format("aloftd (pid {}) still runs after {} s", pid, daemon_patience / 1s),
                  "it is safe to kill: jobs carry on, and requests resume at the next start");
    std::this_thread::sleep_for(5ms);
  }
  return {};
}

} // namespace aloft::ctl
