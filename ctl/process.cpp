#include "ctl/process.hpp"

#include <array>
#include <cerrno>
#include <csignal>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>

#include "os/descriptor.hpp"

namespace aloft::ctl {
namespace {

std::vector<std::string> environment_for(const program& what) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry)
    if (const std::string text = *entry; !what.environment.contains(text.substr(0, text.find('='))))
      entries.push_back(text);
  for (const auto& [name, value] : what.environment)
    if (value)
      entries.push_back(name + '=' + *value);
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (auto& text : texts)
    pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

void redirect(posix_spawn_file_actions_t& actions, int target, int source) {
  if (source < 0)
    ::posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
  else
    ::posix_spawn_file_actions_adddup2(&actions, source, target);
}

} // namespace

result<pid_t> spawn(const program& what) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  redirect(actions, STDIN_FILENO, what.input);
  redirect(actions, STDOUT_FILENO, what.output);
  redirect(actions, STDERR_FILENO, what.output);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  if (what.detached)
    ::posix_spawn_file_actions_addchdir_np(&actions, "/");

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (what.detached ? POSIX_SPAWN_SETSID : 0));

  auto words = what.words;
  auto environment = environment_for(what);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, words.front().c_str(), &actions, &attributes,
                                   pointers_to(words).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error == 0)
    return child;
  errno = error;
  return os::fail_with_errno("run", words.front());
}

int wait_for_exit(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string absolute_path(const std::string& path) {
  std::array<char, PATH_MAX> directory;
  if (path.starts_with('/') || ::getcwd(directory.data(), directory.size()) == nullptr)
    return path;
  return directory.data() + ('/' + path);
}

} // namespace aloft::ctl
