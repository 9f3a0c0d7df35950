#include "ctl/commands.hpp"

namespace aloft::ctl {

std::span<const command> volume_commands() {
  return {};
}

} // namespace aloft::ctl
