#include "ctl/commands.hpp"

namespace aloft::ctl {

std::span<const command> ssh_config_commands() {
  return {};
}

} // namespace aloft::ctl
