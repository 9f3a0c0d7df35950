#include "agent/sshd.hpp"

namespace aloft::agent {

failure become_sshd(const node&, const std::string&) {
  return {ec::unsupported, "this agent cannot run an sshd"};
}

} // namespace aloft::agent
