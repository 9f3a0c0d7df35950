#pragma once

#include <memory>

#include "agent/protocol/channel.hpp"
#include "io/byte_stream.hpp"

namespace aloft::daemon {

/// The daemon's part of a channel: it moves bytes between a client and an agent, a piece at a time in each
/// direction. Used on the I/O thread; whoever runs one of its coroutines keeps it alive.
class channel_pump {
public:
  channel_pump(std::shared_ptr<io::byte_stream> agent, std::string node)
      : agent_{std::move(agent)}, node_{std::move(node)} {}

  /// Checks the agent's version, and that it is on the right node.
  awaitable<result<void>> await_greeting();
  bool is_greeted() const { return is_greeted_; }

  /// These two run side by side, until either end has gone. The client gets only whole frames, so that a
  /// `fault` can follow them; that one returns what should be in it.
  static awaitable<void> carry_to_agent(std::shared_ptr<channel_pump> self,
                                        std::shared_ptr<io::byte_stream> client);
  awaitable<failure> carry_to_client(io::byte_stream& client);

  /// Closes the link to the agent, which hangs up on its program. The first reason counts.
  void close(failure why);

private:
  awaitable<result<void>> read_frames();
  awaitable<result<void>> pass_on_frames(io::byte_stream& client);
  failure broken(std::string_view what) const;

  std::shared_ptr<io::byte_stream> agent_;
  std::string node_;
  protocol::frame_reader<protocol::channel::message> frames_;
  bool is_greeted_ = false;
  std::optional<failure> closed_;
};

} // namespace aloft::daemon
