#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "os/descriptor.hpp"

/// Preparing a process for another program.
namespace aloft::agent {

using environment = std::map<std::string, std::string>;

environment own_environment();

/// A file with no name and no disk: how secrets are handed on.
result<os::descriptor> memory_file(std::string_view contents);

struct pipe_ends {
  /// Does not block.
  os::descriptor reader;
  os::descriptor writer;
};
result<pipe_ends> open_pipe();

struct placement {
  int source = 0;
  int number = 0;
};
/// Leaves open only `kept`, under their new numbers, and /dev/null as any standard stream that is not among
/// them. For a forked child that never returns to the owners of its descriptors.
void arrange_descriptors(std::initializer_list<placement> kept);

/// Unblocks all signals and gives them their default actions, since both are inherited.
void reset_signals();

/// Returns only if it fails.
failure exec(const std::string& program, std::vector<std::string> arguments, const environment& variables);

} // namespace aloft::agent
