#pragma once

#include <memory>

#include "agent/node.hpp"
#include "agent/protocol/relay.hpp"

namespace aloft::agent {

namespace channel = protocol::channel;

/// What a channel leads to on the node. Destroying it before it has an outcome breaks it off.
class far_end {
public:
  virtual ~far_end() = default;

  virtual void resize(const channel::resize& /*size*/) {}
  virtual void on_child_exit(pid_t /*child*/, int /*code*/) {}

  /// Its exit code, once it has ended and all of its output has been sent.
  virtual std::optional<result<std::uint8_t>> outcome() const = 0;
};

/// Each ties its descriptors to the streams of `link`.
result<std::unique_ptr<far_end>> open_far_end(const node& here, const channel::open_shell& order,
                                              channel::relay& link);
result<std::unique_ptr<far_end>> open_far_end(const node& here, const channel::open_sshd& order,
                                              channel::relay& link);
result<std::unique_ptr<far_end>> open_far_end(const node& here, const channel::open_tunnel& order,
                                              channel::relay& link);

} // namespace aloft::agent
