#pragma once

#include "agent/protocol/relay.hpp"
#include "ctl/arguments.hpp"
#include "ctl/client.hpp"

/// The client's end of a channel to a node's agent.
namespace aloft::ctl {

namespace channel = protocol::channel;

struct node_address {
  std::string cluster;
  size_t rank = 0;

  /// From a command's first word and its --node.
  static result<node_address> from(const arguments& given);
};

/// Returns once the node's agent has answered.
result<client::upgraded> open_channel(client& daemon, const node_address& node);

struct conversation {
  /// `on_alert` is called whenever this can be read.
  int watched = -1;
  std::function<void()> on_alert;
  /// Under the idle limits of proxies and load balancers, the shortest of which are 30 s.
  duration heartbeat_interval = 20s;
};

/// Runs an opened channel to its end, and returns the code that the agent sent. All that came is passed on
/// first, also before a failure. Where one of our own descriptors fails, `link.error_of` says which.
result<int> converse(channel::relay& link, const conversation& how = {});

} // namespace aloft::ctl
