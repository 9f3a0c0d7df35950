#pragma once

#include <string>

#include "agent/node.hpp"

namespace aloft::agent {

/// Becomes the image's sshd for one connection on standard input and output, which admits `public_key` and
/// gives sessions the container's environment. Returns only if it cannot, with what the user can do.
failure become_sshd(const node& here, const std::string& public_key);

} // namespace aloft::agent
