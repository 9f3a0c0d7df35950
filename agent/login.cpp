#include "agent/login.hpp"

#include <algorithm>
#include <array>
#include <unistd.h>

#include <fmt/core.h>

#include "agent/manifest/hash.hpp"
#include "agent/preload/embedded.hpp"
#include "agent/preload/variables.hpp"
#include "agent/shell.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"

namespace aloft::agent {
namespace {

constexpr std::string_view library_name = "libaloft-account.so";

/// They describe the agent's own start, and the session has better ones.
constexpr std::array<std::string_view, 9> session_variables{
    "_", "OLDPWD", "PWD", "SHLVL", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "TERM"};
/// A shell that is asked to assign one of these may refuse, and end.
constexpr std::array<std::string_view, 7> reserved_variables{"BASHOPTS", "BASH_VERSINFO", "EUID", "OPTIND",
                                                             "PPID",     "SHELLOPTS",     "UID"};

bool can_be_assigned(std::string_view name) {
  return !is_digit(name.front()) && std::ranges::find(reserved_variables, name) == reserved_variables.end() &&
         std::ranges::all_of(name, [](char c) { return is_letter_or_digit(c) || c == '_'; });
}

/// Jobs run in bash, so that wins over the `sh` or `nologin` that an account has by default.
std::string shell_for(const std::optional<passwd_entry>& account) {
  if (account && !account->shell.ends_with("/sh") && !account->shell.ends_with("/nologin") &&
      !account->shell.ends_with("/false") && ::access(account->shell.c_str(), X_OK) == 0)
    return account->shell;
  return find_shell().path;
}

/// What sshd takes for the user's shell. Its own `SetEnv` holds no line break and at most 1,000 variables.
/// The real shell is no login shell, since Debian's /etc/profile would reset PATH.
std::string shell_script(const environment& variables) {
  std::string script = "#!/bin/sh\n";
  std::string unassignable;
  for (const auto& [name, value] : variables) {
    if (name.empty() || std::ranges::find(session_variables, name) != session_variables.end())
      continue;
    if (can_be_assigned(name))
      script += fmt::format("export {}={}\n", name, shell_quote(value));
    else
      unassignable += shell_quote(name + '=' + value) + ' ';
  }
  const auto env = unassignable.empty() ? std::nullopt : find_program("env", "/usr/bin:/bin");
  return script + fmt::format("exec {}\"$SHELL\" \"$@\"\n", env ? *env + " -- " + unassignable : "");
}

result<void> provide_file(const std::string& path, std::string_view contents) {
  if (os::read_file(path) == contents)
    return {};
  return os::replace_file(path, contents, os::durability::cached, 0700);
}

} // namespace

std::optional<passwd_entry> own_passwd_entry() {
  const auto accounts = os::read_file("/etc/passwd").value_or("");
  for (const auto line : split(accounts, '\n'))
    if (const auto fields = split(line, ':');
        fields.size() == 7 && parse_number<uid_t>(fields[2]) == ::geteuid())
      return passwd_entry{std::string{fields[0]}, std::string{fields[5]}, std::string{fields[6]}};
  return std::nullopt;
}

result<environment> prepare_login(const node& here, const std::string& directory) {
  const auto account = own_passwd_entry();
  ALOFT_LET(variables, node_environment(here));
  variables["SHELL"] = shell_for(account);
  const auto script = shell_script(variables);
  // A peer's session and an editor's differ in a variable, and may start at once.
  const auto shell = fmt::format("{}/shell-{}", directory, manifest::hash_of(script).substr(0, 8));
  ALOFT_TRY(provide_file(shell, script));
  ALOFT_TRY(provide_file(fmt::format("{}/{}", directory, library_name), preload::account_library()));

  // LD_PRELOAD would split a whole path at its spaces.
  return environment{{"LD_PRELOAD", std::string{library_name}},
                     {"LD_LIBRARY_PATH", directory},
                     {preload::name_variable, account ? account->name : "aloft"},
                     {preload::home_variable, variables["HOME"]},
                     {preload::shell_variable, shell}};
}

} // namespace aloft::agent
