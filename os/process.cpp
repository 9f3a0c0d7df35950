#include "os/process.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/files.hpp"
#include "os/system.hpp"

namespace aloft::os {
namespace {

result<std::vector<std::string>> variables_for(const program& what) {
  std::vector<std::string> variables;
  for (char** own = environ; what.inherits_environment && *own != nullptr; ++own) {
    const std::string_view variable = *own;
    if (!what.environment.contains(std::string{variable.substr(0, variable.find('='))}))
      variables.emplace_back(variable);
  }
  for (const auto& [name, value] : what.environment) {
    if (name.empty() || name.contains('='))
      return fail(ec::invalid, fmt::format("{} cannot be the name of a variable", quote(name)));
    if (value)
      variables.push_back(name + '=' + *value);
  }
  return variables;
}

bool holds_nul(const std::vector<std::string>& texts) {
  return std::ranges::any_of(texts, [](const std::string& text) { return text.contains('\0'); });
}

/// posix_spawnp would call a missing program forbidden if any directory of PATH is closed to us.
result<std::string> locate(const std::string& name) {
  if (name.contains('/'))
    return name;
  const auto directories = environment_variable("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
  for (const auto directory : split(directories, ':')) {
    auto path = fmt::format("{}/{}", directory.empty() ? "." : directory, name);
    if (::access(path.c_str(), X_OK) == 0 && !is_directory(path))
      return path;
  }
  return fail(ec::not_found, fmt::format("cannot run {}: there is no such program on PATH", quote(name)));
}

void redirect(posix_spawn_file_actions_t& actions, int target, int source) {
  if (source < 0)
    ::posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
  else
    ::posix_spawn_file_actions_adddup2(&actions, source, target);
}

} // namespace

result<pid_t> spawn(program what) {
  if (what.words.empty())
    return fail(ec::invalid, "no program is named");
  ALOFT_LET(variables, variables_for(what));
  if (holds_nul(what.words) || holds_nul(variables))
    return fail(ec::invalid, "a program's arguments and variables cannot hold a NUL byte");
  ALOFT_LET(path, locate(what.words.front()));

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  redirect(actions, STDIN_FILENO, what.input);
  redirect(actions, STDOUT_FILENO, what.output);
  redirect(actions, STDERR_FILENO, what.errors);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  if (!what.directory.empty())
    ::posix_spawn_file_actions_addchdir_np(&actions, what.directory.c_str());

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (what.has_own_session ? POSIX_SPAWN_SETSID : 0));

  pid_t child = 0;
  const int error = ::posix_spawn(&child, path.c_str(), &actions, &attributes, as_argv(what.words).data(),
                                  as_argv(variables).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error == 0)
    return child;
  errno = error;
  return fail_with_errno("run", what.words.front());
}

int exit_code_of(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int wait_for_exit(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      return 255;
  return exit_code_of(status);
}

std::vector<char*> as_argv(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (auto& text : texts)
    pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

} // namespace aloft::os
