#include "agent/sshd.hpp"

#include <algorithm>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/core.h>

#include "agent/login.hpp"
#include "agent/manifest/hash.hpp"
#include "agent/peers.hpp"
#include "agent/shell.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"
#include "os/ssh_files.hpp"
#include "os/system.hpp"

namespace aloft::agent {
namespace {

constexpr std::string_view install_hint =
    "install the package openssh-server in the image or in the task's setup; `aloftctl ssh` works without it";

/// Debian's and Ubuntu's sshd, as root, confines itself here, and leaves it to the init system to make it.
constexpr auto separation_directory = "/run/sshd";

/// A user's PATH often lacks the sbin directories.
std::optional<std::string> find_openssh_program(std::string_view name) {
  return find_program(name, "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:" +
                                os::environment_variable("PATH").value_or(""));
}

/// Without the comment. Options before the key, or a second line, would admit more than was asked for.
result<std::string> bare_key(std::string_view text) {
  const auto words = split(trim(text), ' ');
  const auto blob = words.size() > 1 ? from_base64(words[1]) : std::nullopt;
  // A key names its type again, after a length of four bytes.
  if (!blob || trim(text).contains('\n') || blob->size() < 4 || words[0].empty() ||
      !blob->substr(4).starts_with(words[0]))
    return fail(ec::invalid, "that is not an OpenSSH public key",
                "name a file such as ~/.ssh/id_ed25519.pub");
  return fmt::format("{} {}\n", words[0], to_base64(*blob));
}

result<void> make_host_key(const node& here, const std::string& directory, const std::string& path) {
  const auto keygen = find_openssh_program("ssh-keygen");
  if (!keygen)
    return fail(ec::unsupported, "the node has an sshd, but no ssh-keygen", std::string{install_hint});
  ALOFT_LET(variables, prepare_login(here, directory));
  const auto draft = fmt::format("{}/.new-{}", directory, to_hex(os::random_bytes(8)));
  const pid_t child = ::fork();
  if (child == 0) {
    arrange_descriptors({{STDERR_FILENO, STDERR_FILENO}});
    exec(*keygen, {*keygen, "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", draft}, variables);
    ::_exit(127);
  }
  if (child > 0)
    ::waitpid(child, nullptr, 0);
  // An editor opens several connections at once, and the first key stays.
  (void)::link(draft.c_str(), path.c_str());
  ::unlink(draft.c_str());
  ::unlink((draft + ".pub").c_str());
  if (!os::exists(path))
    return fail(ec::failed, fmt::format("{} could not make a host key in {}", *keygen, quote(directory)));
  return {};
}

result<std::string> need_sshd() {
  if (auto program = find_sshd())
    return std::move(*program);
  return fail(ec::unsupported, "the node has no sshd", std::string{install_hint});
}

result<sshd_keys> keys_for_caller(const node& here, const std::string& public_key) {
  ALOFT_LET(key, bare_key(public_key));
  ALOFT_TRY(need_sshd());
  ALOFT_LET(directory, ssh_directory(here));
  sshd_keys keys{directory + "/host_key", fmt::format("{}/caller-{}.pub", directory, manifest::hash_of(key))};
  if (!os::exists(keys.host_key))
    ALOFT_TRY(make_host_key(here, directory, keys.host_key));
  if (!os::exists(keys.authorized_keys))
    ALOFT_TRY(os::replace_file(keys.authorized_keys, key, os::durability::cached));
  return keys;
}

/// OpenSSH 10 takes this path for a pattern, and older versions do not, so it is given in both ways.
std::string authorized_keys_words(const std::string& path) {
  std::string pattern;
  for (const char c : path)
    pattern += c == '[' || c == '*' || c == '?' ? fmt::format("[{}]", c) : std::string{c};
  return os::ssh_path_word(path) + (pattern == path ? "" : ' ' + os::ssh_path_word(pattern));
}

/// Returns only if it fails.
result<void> run_sshd(const node& here, const sshd_keys& keys) {
  ALOFT_LET(program, need_sshd());
  ALOFT_TRY(os::check_path_for_ssh(keys.authorized_keys));
  ALOFT_LET(directory, ssh_directory(here));
  ALOFT_LET(variables, prepare_login(here, directory));
  (void)point_ssh_at_peers(here);
  // If it is needed and cannot be made, sshd says so.
  if (::geteuid() == 0)
    ::mkdir(separation_directory, 0755);

  std::vector<std::string> arguments{program, "-i", "-e", "-f", "/dev/null", "-h", keys.host_key};
  arguments.push_back("-oAuthorizedKeysFile " + authorized_keys_words(keys.authorized_keys));
  // A pod's volumes are writable by all, which StrictModes would refuse.
  for (const auto* option : {"AuthenticationMethods publickey", "StrictModes no", "LogLevel ERROR",
                             "PrintMotd no", "MaxSessions 256", "Subsystem sftp internal-sftp"})
    arguments.push_back(std::string{"-o"} + option);
  os::raise_open_file_limit();
  reset_signals();
  return fail(exec(program, std::move(arguments), variables));
}

} // namespace

result<std::string> ssh_directory(const node& here) {
  auto directory = here.root + "/ssh";
  ALOFT_TRY(os::make_directories(directory, 0755));
  return directory;
}

std::optional<std::string> find_sshd() {
  return find_openssh_program("sshd");
}

failure become_sshd_with(const node& here, const sshd_keys& keys) {
  return run_sshd(here, keys).error();
}

failure become_sshd(const node& here, const std::string& public_key) {
  const auto keys = keys_for_caller(here, public_key);
  return keys ? become_sshd_with(here, *keys) : keys.error();
}

} // namespace aloft::agent
