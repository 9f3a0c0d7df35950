#pragma once

#include "provision/kubernetes/api.hpp"
#include "provision/kubernetes/listing/ledger.hpp"
#include "provision/kubernetes/listing/readers.hpp"

namespace aloft::kubernetes {

/// How long a caller bears with a server. The work goes on when the caller has left.
struct forbearance {
  /// The longest wait with no word from it.
  duration silence;
  /// One that is known to fail is asked again first only if it failed within this time.
  duration second_chance;
};

struct feed_timing {
  /// The server is asked to end each watch after this long, so one that is silent for `grace` more is dead.
  std::chrono::seconds watch_lifetime = 30s;
  /// Also how long a watch may take to open.
  duration grace = 3s;
  /// How long a missing right is not asked for again, unless the kubeconfig changes.
  duration refusal_memory = 60s;
  /// After so long with no caller, the feed ends and frees what it has read.
  duration disuse = 30min;
};

/// Keeps either the nodes or the pods of a ledger true: one listing, then a watch. It starts when it is first
/// asked, and must live as long as the event loop runs.
class live_feed {
public:
  live_feed(io::event_loop& loop, api& server, item_kind kind, gpu_ledger& ledger, feed_timing timing);

  /// Succeeds when the ledger has been true at some instant since the call began: at once, while a watch is
  /// open. All who wait share one listing.
  awaitable<result<void>> catch_up(forbearance limits);

  /// Empties its part of the ledger, which only a new listing fills again.
  void forget();
  /// Forgets, and reads no more until it is asked again.
  void stop();

private:
  using clock = std::chrono::steady_clock;

  /// The last listing's failure.
  struct setback {
    failure why;
    clock::time_point at;
    clock::duration took;
    std::shared_ptr<const kubeconfig> under;
  };

  awaitable<std::optional<failure>> known_failure(forbearance limits);
  void wake();
  awaitable<void> run();
  /// Yields the pause before the next round; nothing if that should wait for a caller.
  awaitable<std::optional<duration>> list_and_follow();
  awaitable<result<void>> list();
  awaitable<result<void>> follow();
  awaitable<result<void>> watch_once();
  void mark_outdated();

  io::event_loop& loop_;
  api& server_;
  item_kind kind_;
  gpu_ledger& ledger_;
  feed_timing timing_;

  /// Where a watch resumes; empty when a listing is needed.
  std::string version_;
  std::optional<io::http::reply_stream> watch_;
  /// The last instant at which the ledger was true; the end of time while it is being kept so.
  clock::time_point true_until_ = clock::time_point::min();
  /// The server's last word, or the start of the wait for one.
  clock::time_point heard_at_;
  clock::time_point wanted_until_;
  std::optional<setback> setback_;
  int failures_ = 0;
  int brief_rounds_ = 0;
  enum class activity { none, working, pausing } activity_ = activity::none;
  io::condition changed_;
  io::condition woken_;
};

} // namespace aloft::kubernetes
