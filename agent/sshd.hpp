#pragma once

#include <optional>
#include <string>

#include "agent/node.hpp"

namespace aloft::agent {

/// Where keys and configuration are kept. Other users may read the latter.
result<std::string> ssh_directory(const node& here);

std::optional<std::string> find_sshd();

struct sshd_keys {
  /// Paths of files.
  std::string host_key;
  std::string authorized_keys;
};

/// Becomes the image's sshd for one connection on standard input and output. It ignores the image's own
/// configuration and keys, and gives sessions the container's environment. Returns only if it cannot, with
/// what the user can do.
failure become_sshd_with(const node& here, const sshd_keys& keys);

/// Likewise, with a host key of the node's own, and admitting only `public_key`.
failure become_sshd(const node& here, const std::string& public_key);

} // namespace aloft::agent
