#include "ctl/commands.hpp"

namespace aloft::ctl {

std::span<const command> gpu_commands() {
  return {};
}

} // namespace aloft::ctl
