#include <cerrno>
#include <csignal>
#include <fcntl.h>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/channel.hpp"
#include "ctl/console.hpp"
#include "ctl/port_forward.hpp"
#include "ctl/raw_terminal.hpp"
#include "ctl/task_arguments.hpp"
#include "os/files.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

/// Linux's limit on one argument, which is how a shell gets its command.
constexpr size_t max_command_bytes = 128 << 10;
constexpr size_t max_key_bytes = 16 << 10;

result<void> check_ssh_usage(const arguments& given) {
  if (given.has("stdio") != given.has("key"))
    return fail(ec::invalid, "--stdio and --key go together", "they are for an SSH config's ProxyCommand");
  if (given.has("stdio") && (given.words.size() > 1 || given.has("tty")))
    return fail(ec::invalid, "--stdio takes no command and no terminal", "give those to ssh itself");
  if (const auto clear = check_command_is_clear(given, {given.words.begin() + 1, given.words.end()}); !clear)
    notice(fmt::format("{}, and is taken as the first's; {}", clear.error().message, clear.error().hint));
  return {};
}

result<channel::message> sshd_order(const std::string& key_file) {
  ALOFT_LET(key, os::read_file(os::expand_home(key_file), max_key_bytes));
  if (key.contains("PRIVATE KEY"))
    return fail(ec::invalid, fmt::format("{} is a private key, and stays on this machine", quote(key_file)),
                "name the public one, which ends in .pub");
  return channel::open_sshd{std::string{trim(key)}};
}

result<channel::message> shell_order(const arguments& given) {
  channel::open_shell order;
  if (given.words.size() > 1)
    order.command = join({given.words.begin() + 1, given.words.end()}, " ");
  if (order.command && order.command->size() >= max_command_bytes)
    return fail(ec::too_large, "the command is longer than the 128 KiB that Linux allows",
                "send it as standard input instead");
  if (given.has("tty") || (!given.has("no-tty") && !order.command && ::isatty(STDIN_FILENO) != 0))
    order.terminal = describe_terminal();
  return order;
}

/// Lets its reader see the end while the program on the node goes on.
void close_standard_output() {
  if (const auto nothing = os::open_file("/dev/null", O_WRONLY))
    ::dup2(nothing->get(), STDOUT_FILENO);
}

result<int> converse_on_terminal(channel::relay& link) {
  const raw_terminal terminal;
  const auto send_size = [&] { link.send(terminal.catch_up()); };
  // It may have changed while the channel was being opened.
  send_size();
  auto code = converse(link, {terminal.changes(), send_size});
  // The error is not to follow a prompt.
  if (!code && ::isatty(STDERR_FILENO) != 0)
    (void)os::write_all(STDERR_FILENO, "\r\n");
  return code;
}

outcome ssh(const arguments& given) {
  if (const auto usage = check_ssh_usage(given); !usage)
    return usage_error(usage.error().message, usage.error().hint);
  const auto node = node_address::from(given);
  if (!node)
    return usage_error(node.error().message, node.error().hint);
  ALOFT_LET(order, given.has("stdio") ? sshd_order(*given.value("key")) : shell_order(given));
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(line, open_channel(daemon, *node));

  std::signal(SIGPIPE, SIG_IGN);
  channel::relay link{line.socket.get(), line.socket.get(), line.received};
  link.send(order);
  link.read_from(channel::input, STDIN_FILENO);
  // ssh kills its ProxyCommand when that closes its output, which would lose the reason.
  link.write_to(channel::output, STDOUT_FILENO, given.has("stdio") ? nullptr : close_standard_output);
  link.write_to(channel::errors, STDERR_FILENO);
  const auto* shell = std::get_if<channel::open_shell>(&order);
  const auto code = shell != nullptr && shell->terminal ? converse_on_terminal(link) : converse(link);
  if (link.error_of(channel::output) == EPIPE)
    return static_cast<exit_code>(128 + SIGPIPE);
  ALOFT_TRY(code);
  return static_cast<exit_code>(*code);
}

constexpr option node_flag{"node", 0, "RANK", "Which node; by default the head, whose rank is 0"};

constexpr option ssh_options[] = {
    node_flag,
    {"tty", 't', "", "Use a terminal on the node, also for a command"},
    {"no-tty", 'T', "", "Use plain pipes, also for a shell"},
    {"stdio", 0, "", "Carry an SSH connection to the image's sshd, as a ProxyCommand"},
    {"key", 0, "FILE", "With --stdio, the public key that the sshd admits"},
};

constexpr option port_forward_options[] = {
    node_flag,
    {"address", 0, "ADDRESS", "Where to listen: localhost (the default) or an IP address, such as 0.0.0.0"},
    flags::output,
};

constexpr command channel_table[] = {
    {"ssh", "CLUSTER [-- COMMAND...]", 1, many, ssh, "Open a shell on a node, or run a command there",
     "Needs no sshd. A command's words are joined for the node's shell, as ssh joins them, and its exit\n"
     "code is returned. It is no job: it takes no place in the queue, and ends with its connection.",
     ssh_options, false,
     "ssh dev\n"
     "ssh train --node 1 -- nvidia-smi\n"
     "ssh -t dev -- top\n"
     "ssh dev -- tar c sky_workdir/results > results.tar",
     true},
    {"port-forward", "CLUSTER [LOCAL:]REMOTE...", 2, many, port_forward,
     "Reach a node's ports from this machine",
     "Carries each connection to a local port to a port on the node's loopback, until Ctrl-C or `down`.\n"
     ":REMOTE picks a free local port.",
     port_forward_options, false,
     "port-forward dev 8888\n"
     "port-forward train --node 1 16006:6006 :8265"},
};

} // namespace

std::span<const command> channel_commands() {
  return channel_table;
}

} // namespace aloft::ctl
