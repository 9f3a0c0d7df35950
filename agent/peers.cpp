#include "agent/peers.hpp"

#include <array>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/core.h>

#include "agent/login.hpp"
#include "agent/peer_listener.hpp"
#include "agent/protocol/introduction.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"
#include "os/ssh_files.hpp"

namespace aloft::agent {
namespace {

using protocol::introduction;

constexpr auto hosts_file = "/etc/hosts";
constexpr std::string_view hosts_mark = " # aloft";

constexpr auto system_config = "/etc/ssh/ssh_config";
constexpr std::string_view drop_in_pattern = "ssh_config.d/*.conf";
constexpr auto drop_in = "/etc/ssh/ssh_config.d/00-aloft.conf";

/// Naming one identity would hide the usual ones from a task that runs an sshd of its own.
constexpr std::string_view peer_settings = R"(Host{}
  Port {}
  GlobalKnownHostsFile {}
  IdentityFile {}
  IdentityFile ~/.ssh/id_ed25519
  IdentityFile ~/.ssh/id_ecdsa
  IdentityFile ~/.ssh/id_rsa
)";

std::string peer_config(const node& here) {
  return here.root + "/ssh/config";
}

result<introduction> read_introduction() {
  std::string text;
  std::array<char, 16384> buffer;
  while (!text.ends_with(protocol::end_of_introduction) && text.size() <= protocol::max_introduction_bytes) {
    ALOFT_LET(count, os::read_some(STDIN_FILENO, buffer));
    if (count == 0)
      break;
    text.append(buffer.data(), count);
  }
  return protocol::decode_introduction(text);
}

/// Replaces the lines of an earlier meeting, and keeps all others.
result<void> name_peers(const introduction& cluster) {
  ALOFT_LET(before, os::read_file(hosts_file));
  std::string after;
  for (const auto line : split(trim(before), '\n'))
    if (!line.ends_with(hosts_mark))
      after.append(line).push_back('\n');
  for (const auto& [name, address] : cluster.peers)
    after += fmt::format("{}\t{}{}\n", address, name, hosts_mark);
  if (after == before)
    return {};
  // In a container the file is a mount, and cannot be replaced. Written over, it is at no time empty.
  ALOFT_LET(file, os::open_file(hosts_file, O_WRONLY));
  ALOFT_TRY(os::write_all(file.get(), after));
  if (::ftruncate(file.get(), std::ssize(after)) != 0)
    return os::fail_with_errno("write", hosts_file);
  return {};
}

result<void> admit_peers(const node& here, const introduction& cluster) {
  constexpr auto cached = os::durability::cached;
  ALOFT_LET(directory, ssh_directory(here));
  const sshd_keys keys{directory + "/cluster_key", directory + "/cluster_key.pub"};
  ALOFT_TRY(os::replace_file(keys.host_key, cluster.private_key, cached));
  ALOFT_TRY(os::replace_file(keys.authorized_keys, cluster.public_key + '\n', cached));
  ALOFT_LET(port, listen_for_peers(here, cluster.address, keys));

  std::string patterns;
  std::string known_hosts;
  for (const auto& [name, address] : cluster.peers) {
    patterns += fmt::format(" {} {}", name, address);
    known_hosts += fmt::format("{0},{1},[{0}]:{2},[{1}]:{2} {3}\n", name, address, port, cluster.public_key);
  }
  const auto known_hosts_file = directory + "/known_hosts";
  const auto settings = fmt::format(peer_settings, patterns, port, os::ssh_path_word(known_hosts_file),
                                    os::ssh_path_word(keys.host_key));
  ALOFT_TRY(os::replace_file(known_hosts_file, known_hosts, cached, 0644));
  ALOFT_TRY(os::replace_file(peer_config(here), settings, cached, 0644));
  // Where this cannot be written, the user's own config serves.
  if (::geteuid() == 0 && os::make_directories(os::parent_of(drop_in), 0755))
    (void)os::replace_file(drop_in, os::ssh_include_line(peer_config(here)) + '\n', cached, 0644);
  return point_ssh_at_peers(here);
}

} // namespace

result<void> meet_peers(const node& here) {
  ALOFT_LET(cluster, read_introduction());
  std::string answer;
  if (const auto named = name_peers(cluster); !named)
    answer += fmt::format("its peers' names will not resolve: {}\n", named.error().message);
  if (const auto admitted = admit_peers(here, cluster); !admitted)
    answer += fmt::format("ssh between it and its peers may not work: {}\n", admitted.error().message);
  return os::write_all(STDOUT_FILENO, answer.append(protocol::end_of_answer));
}

result<void> point_ssh_at_peers(const node& here) {
  if (!os::exists(peer_config(here)) || !find_sshd())
    return {};
  if (os::exists(drop_in) && os::read_file(system_config).value_or("").contains(drop_in_pattern))
    return {};
  // ssh goes by this home, whatever HOME says.
  const auto account = own_passwd_entry();
  if (!account)
    return fail(ec::unsupported,
                fmt::format("ssh refuses to run as the user {}, who is not in /etc/passwd", ::geteuid()));
  // The home may be a volume that other nodes and clusters share. The line is the same for all of them, and
  // does nothing where the file is missing.
  const auto config = account->home + "/.ssh/config";
  ALOFT_TRY(os::prepend_to_ssh_config(config, os::ssh_include_line(peer_config(here))));
  // For `fsGroup` the kubelet lets the group write all of a volume's files, and ssh refuses such a config.
  if (struct stat status{}; ::stat(config.c_str(), &status) == 0 && (status.st_mode & 022) != 0)
    ::chmod(config.c_str(), status.st_mode & 0644);
  return {};
}

} // namespace aloft::agent
