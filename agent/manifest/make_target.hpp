#pragma once

#include "agent/manifest/lay.hpp"

namespace aloft::manifest {

/// Makes the directory that a tree goes to, or the one that a file goes in. Where the user may not and the
/// target is outside the home, `sudo -n` makes the target as the user's own. It takes over an empty
/// directory likewise, but nothing that has contents.
result<void> make_target(const destination& target, bool is_one_file);

} // namespace aloft::manifest
