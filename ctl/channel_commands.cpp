#include "ctl/commands.hpp"

namespace aloft::ctl {

std::span<const command> channel_commands() {
  return {};
}

} // namespace aloft::ctl
