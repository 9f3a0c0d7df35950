#include "agent/login_shell.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <fmt/core.h>

#include "agent/shell.hpp"
#include "core/base/text.hpp"

namespace aloft::agent {
namespace {

/// The highest that every sh can close. The scripts spell it out.
constexpr int start_up_number = 9;

/// Many an /etc/profile sets PATH afresh, and would lose the image's Python and CUDA.
constexpr std::string_view restore_path = R"sh(
case :$PATH: in *:{0}:*) ;; *) PATH={0}:$PATH ;; esac
)sh";

/// In POSIX mode a login bash reads $ENV and nothing else, which lets us come between its start-up files.
constexpr std::string_view before_bash_profile = R"sh(
set +o posix
shopt -u inherit_errexit 2>/dev/null
[ "$HISTFILE" != ~/.sh_history ] || HISTFILE=~/.bash_history
if [ -r /etc/profile ]; then . /etc/profile; fi
)sh";

constexpr std::string_view bash_profile = R"sh(
if [ -r ~/.bash_profile ]; then . ~/.bash_profile
elif [ -r ~/.bash_login ]; then . ~/.bash_login
elif [ -r ~/.profile ]; then . ~/.profile
elif [ -r ~/.bashrc ]; then . ~/.bashrc
fi
)sh";

/// Any other sh has read its profiles by the time it reads $ENV.
std::string start_up_file(const shell_program& shell, const environment& variables) {
  const auto own = variables.find("ENV");
  const auto opening = fmt::format("exec 9<&-\n{}\n",
                                   own == variables.end() ? "unset ENV" : "ENV=" + shell_quote(own->second));
  const auto path = fmt::format(restore_path, shell_quote(variables.at("PATH")));
  if (!shell.is_bash())
    return opening + path;
  return fmt::format("{}{}{}{}{{ {} }} >/dev/null 2>&1\n", opening, before_bash_profile, path, bash_profile,
                     conda_set_up());
}

/// Returns only if it fails.
result<void> run_shell(const node& here, const protocol::channel::open_shell& order) {
  ALOFT_LET(variables, node_environment(here));
  const auto& home = variables.at("HOME");
  if (::chdir(home.c_str()) != 0)
    return os::fail_with_errno("enter", home);
  const auto shell = find_shell();
  variables["PWD"] = home;
  variables.try_emplace("SHELL", shell.path);
  if (order.terminal)
    variables["TERM"] = order.terminal->type;
  os::raise_open_file_limit();

  // These two read no start-up file, whose banners would spoil a stream of data.
  if (order.command)
    return fail(exec(shell.path, {shell.name, "-c", "--", *order.command}, variables));
  if (!order.terminal)
    return fail(exec(shell.path, {shell.name}, variables));

  ALOFT_LET(script, memory_file(start_up_file(shell, variables)));
  ::dup2(script.get(), start_up_number);
  ::fcntl(start_up_number, F_SETFD, 0);
  variables["ENV"] = fmt::format("/proc/self/fd/{}", start_up_number);
  return fail(shell.is_bash() ? exec(shell.path, {"-bash", "--posix"}, variables)
                              : exec(shell.path, {"-sh"}, variables));
}

} // namespace

failure become_shell(const node& here, const protocol::channel::open_shell& order) {
  return run_shell(here, order).error();
}

} // namespace aloft::agent
