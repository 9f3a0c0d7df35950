#include "agent/channel.hpp"

namespace aloft::agent {

result<void> carry_channel(const node&) {
  return fail(ec::unsupported, "this agent cannot do that");
}

} // namespace aloft::agent
