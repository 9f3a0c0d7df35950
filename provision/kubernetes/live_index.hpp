#pragma once

#include "provision/kubernetes/live_feed.hpp"

namespace aloft::kubernetes {

/// One context's nodes and what is held of their accelerators: listed when first asked for, then watched. It
/// must live as long as the event loop runs.
class live_index {
public:
  /// With `nodes`, what the ledger says of pods may be out of date.
  enum class need { nodes, nodes_and_pods };

  /// A launch that gives up fails. A report merely lacks one context, and holds up the others while it waits.
  static constexpr forbearance for_a_launch{.silence = 15s, .second_chance = 5s};
  static constexpr forbearance for_a_report{.silence = 4s, .second_chance = 100ms};

  live_index(io::event_loop& loop, std::shared_ptr<api> server, feed_timing timing = {});

  /// Calls no server once it is warm. The ledger may be read until the caller next waits. Fails with
  /// `forbidden` if nodes may not be listed; if only pods cannot be, what they hold is unknown.
  awaitable<result<const gpu_ledger*>> current(need wanted, forbearance limits = for_a_launch);

  /// Why the last call that needed pods left them unknown, if it did.
  const std::optional<failure>& pods_failure() const { return pods_failure_; }

  const accelerator_keys& keys() const { return ledger_.keys(); }

private:
  std::shared_ptr<api> server_;
  gpu_ledger ledger_;
  live_feed nodes_;
  live_feed pods_;
  std::optional<failure> pods_failure_;
};

} // namespace aloft::kubernetes
