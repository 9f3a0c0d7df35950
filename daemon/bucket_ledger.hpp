#pragma once

#include <set>

#include "provision/buckets/desk.hpp"
#include "storage/bucket_records.hpp"

namespace aloft::daemon {

struct services;

/// The buckets that aloft made: who holds each, and its creation and deletion. No other is ever deleted.
class bucket_ledger {
public:
  bucket_ledger(services& daemon, buckets::desk& desk);

  /// A holder that is being submitted counts as live: while this lives, and then until it has been seen.
  using pin = std::shared_ptr<void>;
  pin expect(const bucket_holder& holder);

  struct claim {
    bucket_place place;
    bucket_holder holder;
    std::string user;
    /// Set if the task names the bucket, and so has it made if it is missing.
    std::optional<bool> is_persistent;
    bool is_name_secret = false;
  };
  awaitable<result<void>> hold(claim wanted);

  /// Refuses one that is held. It keeps trying after a failure, unless `forget` drops the record.
  awaitable<result<void>> remove(bucket_place place, bool forget);

  awaitable<result<std::vector<bucket_record>>> records(std::string name = {}) const;
  /// Those whose name or alias fits the pattern, or whose URL it is; or all.
  awaitable<result<std::vector<api::bucket>>> views(std::optional<std::string> pattern);

  /// Drops the holders that have gone, and deletes what is due. Never returns.
  awaitable<void> keep_sweeping();

private:
  struct turn {
    std::shared_ptr<io::semaphore> line;
    io::semaphore::permit permit;
  };
  struct expectation {
    std::weak_ptr<void> pin;
    timestamp until;
  };
  struct deletion_progress {
    bool is_under_way = false;
    int failures = 0;
    timestamp not_before;
    std::optional<std::string> error;
  };

  awaitable<turn> take_turn(bucket_place place);
  awaitable<result<std::optional<bucket_record>>> find(bucket_place place) const;
  awaitable<result<void>> put(bucket_record record) const;
  awaitable<result<void>> erase(bucket_place place);
  awaitable<result<std::vector<bucket_holder>>> live_among(std::vector<bucket_holder> holders);
  /// Before a deletion: its live holders, or else the clusters that still mount it, as a pool's old workers
  /// do.
  awaitable<result<std::vector<bucket_holder>>> last_users_of(bucket_record record);
  awaitable<result<void>> create(bucket_record record, buckets::rclone client);
  /// Whether it did. aloft writes to no bucket before it is ready, so one that has objects by then is
  /// another's.
  awaitable<result<bool>> forget_if_foreign(bucket_record record);
  awaitable<result<void>> destroy(bucket_record record);
  awaitable<result<void>> settle(bucket_place place);
  awaitable<void> settle_and_note(bucket_record record);
  /// Whether there is anything left to watch.
  awaitable<result<bool>> sweep();
  /// A holder goes only with an event, so sweeps grow rare while there is none.
  awaitable<void> follow_events();

  services& daemon_;
  buckets::desk& desk_;
  storage::bucket_records records_;
  std::map<bucket_place, std::weak_ptr<io::semaphore>> lines_;
  std::map<bucket_holder, expectation> expected_;
  std::map<bucket_place, deletion_progress> progress_;
  bool has_news_ = false;
  int quiet_sweeps_ = 0;
  io::condition changed_;
};

} // namespace aloft::daemon
