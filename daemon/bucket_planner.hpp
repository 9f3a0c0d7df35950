#pragma once

#include "core/task/task.hpp"
#include "daemon/services.hpp"
#include "storage/bucket_records.hpp"

namespace aloft::daemon {

struct bucket_plan {
  /// For the job's work.
  std::vector<bucket_use> uses;
  /// To add to the launch's.
  std::vector<writable_path> writable_paths;
};

/// Buckets are reached with the credentials of the workspace that `by` is in.
/// It calls nobody and changes nothing. `not_found` means that no store is set up for a bucket with a name.
awaitable<result<bucket_plan>> plan_buckets(services& daemon, const task& work, const caller& by);

/// Once for each submission, just before it is stored: checks that the buckets exist and that nodes may have
/// them, makes those that are to be made, and uploads their sources. `uploads` is the submission's `mounts`.
/// A task that `follows_others` may copy what they have yet to write. Safe to repeat.
awaitable<result<void>> prepare_buckets(services& daemon, const task& work,
                                        const std::map<std::string, std::string>& uploads, const caller& by,
                                        bucket_holder holder, bool follows_others = false);

} // namespace aloft::daemon
