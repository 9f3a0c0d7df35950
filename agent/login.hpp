#pragma once

#include <optional>
#include <string>

#include "agent/exec.hpp"
#include "agent/node.hpp"

/// Who an SSH session runs as, and in what environment.
namespace aloft::agent {

struct passwd_entry {
  std::string name;
  std::string home;
  std::string shell;
};

/// This user's line of /etc/passwd. A static program cannot ask the C library.
std::optional<passwd_entry> own_passwd_entry();

/// The variables under which an OpenSSH program takes any login name for this user, and gives sessions the
/// node's home and this process's environment. It keeps files for that in `directory`.
result<environment> prepare_login(const node& here, const std::string& directory);

} // namespace aloft::agent
