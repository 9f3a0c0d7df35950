#pragma once

#include "core/cluster/step.hpp"
#include "provision/buckets/desk.hpp"

namespace aloft::daemon {

struct services;

/// Gives nodes access to their buckets, and renews it for as long as they have them. Nothing is stored: a
/// daemon that starts renews all that its clusters' records name.
class bucket_leases {
public:
  bucket_leases(services& daemon, buckets::desk& desk) : daemon_{daemon}, desk_{desk} {}

  /// As `node_links::run`, once the node has the step's buckets.
  awaitable<result<step_end>> run(node_ref node, step work, std::function<void()> on_started);

  /// Never returns.
  awaitable<void> keep_renewing();

private:
  struct lease {
    cluster_id cluster;
    /// Those of the calls under way, which include copies.
    std::map<std::uint64_t, std::vector<bucket_use>> calls;
    timestamp renew_at = timestamp::max();
    bool is_renewing = false;
    int failures = 0;
  };

  /// Yields when it is next due. With no step it only renews.
  awaitable<result<timestamp>> supply(node_ref node, std::string step, std::vector<bucket_use> uses);
  awaitable<result<timestamp>> renew(node_ref node);
  awaitable<void> renew_and_note(node_ref node);
  void note(const node_ref& node, const result<timestamp>& due);

  services& daemon_;
  buckets::desk& desk_;
  std::map<node_ref, lease> leases_;
  std::uint64_t last_call_ = 0;
  /// By owner, so that one user's slow agents let no other's keys expire.
  std::map<std::uint32_t, io::semaphore> renewals_;
  io::condition changed_;
};

} // namespace aloft::daemon
