#pragma once

#include <functional>
#include <memory>

#include "core/cluster/step.hpp"
#include "provision/provider.hpp"
#include "storage/files/log_store.hpp"
#include "storage/files/upload_store.hpp"

namespace aloft::link {

/// The daemon's end of the agents' protocol. A link opens when a call needs it, installing the agent if
/// need be, serves all calls to that node, and closes when it has been idle for a while. Calls run on
/// the I/O thread and are safe to repeat. A failure says nothing about the step: call again.
class node_links {
public:
  struct dependencies {
    io::event_loop& loop;
    std::function<provider&(const account&)> provider_of;
    storage::upload_store& uploads;
    storage::log_store& logs;
    /// The agent's program on this machine. `<agent>-aarch64` or `<agent>-x86_64` serves other nodes.
    std::string agent;
    /// Told when a step's log has grown.
    std::function<void(const step_id&)> on_output;
    /// A link fails when it has been silent for this long, while it opens or while calls wait.
    duration silence_limit = 30s;
    /// How much longer an armed node waits after a step whose output or end `run` has not returned.
    std::chrono::seconds uncollected_patience = 6h;
    /// How long output waits on its node for room on this disk. Its job cannot end meanwhile.
    duration disk_patience = 10min;
  };

  explicit node_links(dependencies needs);
  /// Closes all links. Destroy it on the I/O thread, or once that has stopped.
  ~node_links();

  /// Succeeds once the node's agent has answered. `unsupported` means that it never will.
  awaitable<result<void>> attach(node_ref node);

  /// Like attach, for a node that has had a link before: it brings the node's agent up to date.
  awaitable<result<void>> renew(node_ref node);

  /// Starts the step unless it ever was, and appends its output to its log from where that ends.
  /// `on_started` is told when its files are laid and its script runs. Returns when the step has ended
  /// and its log is synced.
  awaitable<result<step_end>> run(node_ref node, step work, std::function<void()> on_started);

  /// Has the agent send SIGTERM to all of the step's processes, and SIGKILL after `grace`. A step that
  /// has not started never will. `run` returns once the last of them is gone.
  awaitable<result<void>> cancel(node_ref node, step_id which, std::chrono::seconds grace);

  /// Has the node stop itself as its layout says, once it has been idle; nothing disarms it. Each call starts
  /// the clock afresh. It fails on a node that is stopping itself already, where steps end with that reason.
  /// A reboot disarms.
  awaitable<result<void>> arm(node_ref node, std::optional<fallback> setting);

  /// Closes the node's link, if it is open, and fails the calls that use it.
  void close(const node_ref& node);

private:
  class impl;
  std::unique_ptr<impl> impl_;
};

} // namespace aloft::link
