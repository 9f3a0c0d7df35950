#include "agent/exec.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/process.hpp"

namespace aloft::agent {

environment own_environment() {
  environment variables;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view text = *each;
    if (const auto equals = text.find('='); equals != std::string_view::npos)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

result<os::descriptor> memory_file(std::string_view contents) {
  os::descriptor file{::memfd_create("aloft", MFD_CLOEXEC)};
  if (!file)
    return os::fail_with_errno("make a file in memory");
  ALOFT_TRY(os::write_all(file.get(), contents));
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

result<pipe_ends> open_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    return os::fail_with_errno("open a pipe");
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return pipe_ends{os::descriptor{ends[0]}, os::descriptor{ends[1]}};
}

void arrange_descriptors(std::initializer_list<placement> kept) {
  int above = STDERR_FILENO + 1;
  for (const auto& each : kept)
    above = std::max(above, each.number + 1);
  // First out of the way, since one's number may be another's source.
  std::vector<placement> moved;
  for (const auto& each : kept)
    moved.push_back({::fcntl(each.source, F_DUPFD, above), each.number});
  for (int number = 0; number < above; ++number)
    ::close(number);
  for (int number = 0; number <= STDERR_FILENO; ++number)
    ::open("/dev/null", O_RDWR);
  for (const auto& each : moved)
    ::dup2(each.source, each.number);
  ::closefrom(above);
}

void reset_signals() {
  for (int number = 1; number < NSIG; ++number)
    ::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

failure exec(const std::string& program, std::vector<std::string> arguments, const environment& variables) {
  std::vector<std::string> assignments;
  for (const auto& [name, value] : variables)
    assignments.push_back(name + '=' + value);
  const auto argv = os::as_argv(arguments);
  const auto envp = os::as_argv(assignments);
  ::execve(program.c_str(), argv.data(), envp.data());
  return os::fail_with_errno("run", program).error();
}

} // namespace aloft::agent
