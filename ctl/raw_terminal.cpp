#include "ctl/raw_terminal.hpp"

#include <csignal>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "os/system.hpp"

namespace aloft::ctl {
namespace {

/// Global, for the signal handler.
termios original_modes;

void restore_and_die(int signal) {
  ::tcsetattr(STDIN_FILENO, TCSANOW, &original_modes);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void enter_raw_mode() {
  auto modes = original_modes;
  ::cfmakeraw(&modes);
  ::tcsetattr(STDIN_FILENO, TCSADRAIN, &modes);
}

protocol::channel::resize measure() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (winsize size{}; ::ioctl(stream, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
      return {size.ws_row, size.ws_col};
  return {24, 80};
}

} // namespace

protocol::channel::terminal describe_terminal() {
  return {os::environment_variable("TERM").value_or("dumb"), measure()};
}

raw_terminal::raw_terminal() {
  sigset_t watched;
  ::sigemptyset(&watched);
  ::sigaddset(&watched, SIGWINCH);
  ::sigaddset(&watched, SIGCONT);
  ::sigprocmask(SIG_BLOCK, &watched, nullptr);
  changes_ = os::descriptor{::signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC)};

  is_raw_ = ::tcgetattr(STDIN_FILENO, &original_modes) == 0;
  if (!is_raw_)
    return;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT, SIGALRM, SIGUSR1, SIGUSR2})
    if (std::signal(signal, restore_and_die) == SIG_IGN)
      std::signal(signal, SIG_IGN);
  enter_raw_mode();
}

raw_terminal::~raw_terminal() {
  if (is_raw_)
    ::tcsetattr(STDIN_FILENO, TCSADRAIN, &original_modes);
}

protocol::channel::resize raw_terminal::catch_up() const {
  signalfd_siginfo signal{};
  while (::read(changes_.get(), &signal, sizeof signal) > 0)
    // While we were stopped, the user's shell has set the modes that it likes.
    if (signal.ssi_signo == SIGCONT && is_raw_)
      enter_raw_mode();
  return measure();
}

} // namespace aloft::ctl
