#include "ctl/console.hpp"

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <poll.h>
#include <set>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/descriptor.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

using std::chrono::steady_clock;

constexpr std::string_view erase_line = "\r\x1b[K";

/// A process has one terminal, so what is on it is global.
struct {
  int results_fd = STDOUT_FILENO;
  /// Results left the cursor in the middle of a line that messages share.
  bool line_open = false;
  std::string progress;
  std::string detail;
  bool progress_drawn = false;
  steady_clock::time_point progress_began;
  steady_clock::time_point progress_redrawn;
  std::set<std::string> notices;
  std::string farewell;
  secret_parts secrets;
} screen;

bool is_terminal(int fd) {
  static const std::array<bool, 3> terminals = [] {
    const bool capable = os::environment_variable("TERM") != "dumb";
    return std::array<bool, 3>{false, capable && ::isatty(1) != 0, capable && ::isatty(2) != 0};
  }();
  return terminals.at(fd);
}

/// As on a terminal, or after `2>&1`.
bool shares_file_with_messages(int fd) {
  struct stat own{};
  struct stat messages{};
  return ::fstat(fd, &own) == 0 && ::fstat(STDERR_FILENO, &messages) == 0 && own.st_dev == messages.st_dev &&
         own.st_ino == messages.st_ino;
}

/// Unlike os::write_all, waits on a descriptor that another program has made non-blocking.
bool write_patiently(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    if (const auto count = ::write(fd, bytes.data(), bytes.size()); count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd room{.fd = fd, .events = POLLOUT};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void write_message(std::string text) {
  if (std::exchange(screen.progress_drawn, false))
    text.insert(0, erase_line);
  else if (std::exchange(screen.line_open, false))
    text.insert(0, "\n");
  write_patiently(STDERR_FILENO, text);
}

std::string label(std::string_view text, colour paint) {
  return painted(text, shows_colour(STDERR_FILENO) ? paint : colour::none);
}

/// Later lines are indented, so that none can pass for a message of its own.
std::string printable_lines(std::string_view message) {
  std::string text{message};
  conceal(text, screen.secrets);
  std::vector<std::string> lines;
  for (const auto line : split(trim(text), '\n'))
    lines.push_back(printable(line));
  return join(lines, "\n    ") + '\n';
}

/// A line that wraps could not be erased.
std::string clipped_to_terminal(std::string line, size_t margin) {
  winsize size{};
  const size_t columns = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  size_t end = 0;
  for (size_t used = margin + 3; end < line.size() && used < columns;) {
    const auto length = utf8_length(std::string_view{line}.substr(end));
    used += length >= 3 ? 2 : 1;
    end += length;
  }
  return end + 3 < line.size() ? line.substr(0, end) + "..." : line;
}

void draw_progress() {
  screen.progress_redrawn = steady_clock::now();
  const auto elapsed = screen.progress_redrawn - screen.progress_began;
  const auto clock = elapsed < 2s ? "" : fmt::format(" ({}s)", elapsed / 1s);
  auto text = screen.detail.empty() ? screen.progress : screen.progress + ": " + screen.detail;
  conceal(text, screen.secrets);
  const auto spinner = std::string_view{"|/-\\"}.substr(elapsed / 125ms % 4, 1);
  write_message(fmt::format("{} {}{}", label(spinner, colour::cyan),
                            clipped_to_terminal(printable(text), clock.size() + 3),
                            label(clock, colour::dim)));
  screen.progress_drawn = true;
}

void say_farewell(int signal) {
  write_patiently(STDERR_FILENO, screen.farewell);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

} // namespace

bool shows_colour(int fd) {
  return is_terminal(fd) && !os::environment_variable("NO_COLOR");
}

std::string painted(std::string_view text, colour paint) {
  constexpr std::array codes{0, 1, 2, 31, 32, 33, 36};
  if (paint == colour::none || text.empty())
    return std::string{text};
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<size_t>(paint)), text);
}

void print(std::string_view bytes) {
  if (bytes.empty())
    return;
  if (screen.progress_drawn)
    write_message("");
  if (!write_patiently(screen.results_fd, bytes)) {
    if (errno == EPIPE)
      ::_exit(128 + SIGPIPE);
    report(os::fail_with_errno("write the output").error());
    ::_exit(1);
  }
  screen.line_open = !bytes.ends_with('\n') && shares_file_with_messages(screen.results_fd);
}

results_diverted::results_diverted() {
  screen.results_fd = STDERR_FILENO;
}

results_diverted::~results_diverted() {
  screen.results_fd = STDOUT_FILENO;
}

void hide_in_messages(const secret_parts& secrets) {
  for (const auto& part : secrets)
    add_secret(screen.secrets, part);
}

void say(std::string_view line) {
  write_message(printable_lines(line));
}

void notice(const std::string& text) {
  if (screen.notices.insert(text).second)
    write_message(label("notice: ", colour::yellow) + printable_lines(text));
}

void report(const failure& why) {
  auto text = label("error: ", colour::red) + printable_lines(why.message);
  if (!why.hint.empty())
    text += label("  hint: ", colour::cyan) + printable_lines(why.hint);
  write_message(text);
}

void show_progress(std::string_view text, std::string_view detail) {
  if (screen.progress.empty())
    screen.progress_began = steady_clock::now();
  const bool changed = screen.progress != text;
  screen.progress = text;
  screen.detail = detail;
  if (!changed)
    animate_progress();
  else if (is_terminal(STDERR_FILENO))
    draw_progress();
  else
    say(text);
}

void animate_progress() {
  if (!screen.progress.empty() && is_terminal(STDERR_FILENO) &&
      steady_clock::now() - screen.progress_redrawn >= 100ms)
    draw_progress();
}

void end_progress() {
  screen.progress.clear();
  if (screen.progress_drawn)
    write_message("");
}

result<void> confirm(std::string_view action, default_answer assumed) {
  end_progress();
  if (::isatty(STDIN_FILENO) == 0)
    return fail(ec::invalid, fmt::format("will not {} unasked, and there is no terminal to ask on", action),
                "pass -y to agree");
  while (true) {
    write_message(fmt::format("{}{}? {} ", to_upper(action.substr(0, 1)), printable(action.substr(1)),
                              assumed == default_answer::yes ? "[Y/n]" : "[y/N]"));
    std::array<char, 256> buffer;
    ALOFT_LET(count, os::read_some(STDIN_FILENO, buffer));
    screen.line_open = count == 0;
    const auto answer = count == 0 ? "n" : to_lower(trim({buffer.data(), count}));
    if (answer == "y" || answer == "yes" || (answer.empty() && assumed == default_answer::yes))
      return {};
    if (answer == "n" || answer == "no" || answer.empty())
      return fail(ec::failed, "declined, so nothing was done");
  }
}

void on_interrupt_say(std::string_view line) {
  sigset_t interrupt;
  ::sigemptyset(&interrupt);
  ::sigaddset(&interrupt, SIGINT);
  // The handler must not see the text half replaced.
  ::sigprocmask(SIG_BLOCK, &interrupt, nullptr);
  screen.farewell = (is_terminal(STDERR_FILENO) ? "\n" : "") + printable_lines(line);
  std::signal(SIGINT, say_farewell);
  ::sigprocmask(SIG_UNBLOCK, &interrupt, nullptr);
}

} // namespace aloft::ctl
