#include "agent/peers.hpp"

namespace aloft::agent {

result<void> meet_peers(const node&) {
  return fail(ec::unsupported, "this agent cannot do that");
}

} // namespace aloft::agent
