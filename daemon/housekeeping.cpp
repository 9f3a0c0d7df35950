#include "daemon/housekeeping.hpp"

#include <cstdio>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/core.h>

#include "actors/log.hpp"
#include "daemon/job_planner.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "storage/expiry.hpp"
#include "storage/managed_records.hpp"

namespace aloft::daemon {
namespace {

/// A job recovers from the files that it was submitted with, however long ago.
result<void> add_managed_uploads(services& daemon, std::vector<storage::upload_store::manifest_ref>& needed) {
  std::vector<failure> damage;
  ALOFT_LET(board, storage::managed_records{daemon.state.records()}.load(damage));
  std::map<request_id, std::uint32_t> sources;
  for (const auto& submission : board.submissions)
    sources[submission.id] = submission.owner.uid;
  for (const auto& pool : board.pools)
    sources[pool.source] = pool.owner.uid;
  for (const auto& [id, uid] : sources) {
    const auto source = read_source(daemon, id);
    // One that cannot be read now may still need its files.
    if (!source && source.error().code != ec::conflict)
      return fail(source.error());
    for (const auto& files : source.value_or(api::job_submission{}).uploads) {
      if (files.workdir)
        needed.push_back({uid, *files.workdir});
      for (const auto& [target, manifest] : files.mounts)
        needed.push_back({uid, manifest});
    }
  }
  return {};
}

/// A job submitted meanwhile is safe, since submitting counts as a use.
result<void> expire_uploads(services& daemon, timestamp cutoff) {
  const auto& records = daemon.state.records();
  std::vector<storage::upload_store::manifest_ref> needed;
  ALOFT_LET(ids, records.live_clusters());
  for (const auto& id : ids) {
    ALOFT_LET(state, records.load_cluster(id));
    for (const auto& [number, job] : state.value_or(cluster{}).jobs)
      for (const auto& files : job.work ? job.work->files : std::vector<file_set>{})
        needed.push_back({job.record.submitter.uid, files.manifest});
  }
  ALOFT_TRY(add_managed_uploads(daemon, needed));
  return daemon.uploads.expire(cutoff, needed);
}

result<void> expire_logs(services& daemon, timestamp cutoff) {
  ALOFT_TRY(storage::expire_journals(daemon.state.db(), cutoff));
  return daemon.logs.expire([&](const cluster_id& cluster, job_id id) {
    const auto job = daemon.state.records().find_job(cluster, id).value_or(std::nullopt);
    return job && job->ended_at && *job->ended_at < cutoff;
  });
}

result<void> expire_past_clusters(services& daemon, timestamp cutoff) {
  return storage::expire_history(daemon.state.db(), cutoff,
                                 [&](const cluster_id& id) { return daemon.logs.remove_all_of(id); });
}

/// Only if that is where our log goes: a journal or a container's runtime bounds its own.
result<void> rotate_own_log(const std::string& path) {
  constexpr off_t largest_log_bytes = 64 << 20;
  struct stat ours{};
  struct stat named{};
  if (::fstat(STDERR_FILENO, &ours) != 0 || ::lstat(path.c_str(), &named) != 0 ||
      ours.st_dev != named.st_dev || ours.st_ino != named.st_ino || ours.st_size < largest_log_bytes)
    return {};
  const auto next = path + ".next";
  ALOFT_LET(fresh, os::open_file(next, O_WRONLY | O_CREAT | O_APPEND));
  if (::rename(path.c_str(), (path + ".1").c_str()) != 0 || ::rename(next.c_str(), path.c_str()) != 0)
    return os::fail_with_errno("rename", path);
  ::dup2(fresh.get(), STDERR_FILENO);
  // Or it would keep the old file's room for good.
  if (::fstat(STDOUT_FILENO, &named) == 0 && ours.st_dev == named.st_dev && ours.st_ino == named.st_ino)
    ::dup2(fresh.get(), STDOUT_FILENO);
  return {};
}

/// It blocks.
void expire_once(services& daemon) {
  const auto kept = daemon.rules.current()->team.retention;
  auto& db = daemon.state.db();
  const auto expire = [](std::string_view what, std::optional<duration> age, auto& from, auto older_than) {
    if (const auto expired = age ? older_than(from, os::now() - *age) : result<void>{}; !expired)
      actors::log(actors::severity::warning, "", "",
                  fmt::format("cannot delete old {}: {}", what, expired.error().message));
  };
  expire("requests", kept.requests, db, storage::expire_requests);
  expire("events", kept.events, db, storage::expire_events);
  expire("audit entries", kept.audit, db, storage::expire_audit);
  expire("logs", kept.logs, daemon, expire_logs);
  expire("clusters", kept.history, daemon, expire_past_clusters);
  expire("uploads", kept.uploads, daemon, expire_uploads);
  if (const auto rotated = rotate_own_log(daemon.home.log()); !rotated)
    actors::log(actors::severity::warning, "", "", rotated.error().message);
}

} // namespace

awaitable<void> expire_old_data(services& daemon) {
  for (duration pause = 5min;; pause = 1h) {
    co_await daemon.rules_changed.wait(pause);
    if (!daemon.held)
      co_await daemon.loop.offload([&] { expire_once(daemon); });
    daemon.log_usage.recount();
  }
}

} // namespace aloft::daemon
