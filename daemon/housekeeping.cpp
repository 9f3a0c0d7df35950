#include "daemon/housekeeping.hpp"

#include "actors/log.hpp"
#include "os/system.hpp"

namespace aloft::daemon {
namespace {

constexpr duration uploads_are_kept = std::chrono::days{14};

/// It blocks. A job submitted meanwhile is safe, since submitting counts as a use.
result<void> expire_once(services& daemon) {
  const auto& records = daemon.state.records();
  std::vector<storage::upload_store::manifest_ref> needed;
  ALOFT_LET(ids, records.live_clusters());
  for (const auto& id : ids) {
    ALOFT_LET(state, records.load_cluster(id));
    for (const auto& [number, job] : state.value_or(cluster{}).jobs)
      for (const auto& files : job.work ? job.work->files : std::vector<file_set>{})
        needed.push_back({job.record.submitter.uid, files.manifest});
  }
  return daemon.uploads.expire(os::now() - uploads_are_kept, needed);
}

} // namespace

awaitable<void> expire_uploads(services& daemon) {
  for (duration pause = 5min;; pause = 6h) {
    co_await io::sleep_for(pause);
    if (daemon.held)
      continue;
    if (const auto expired = co_await daemon.loop.offload([&] { return expire_once(daemon); }); !expired)
      actors::log(actors::severity::warning, "", "", "cannot delete old uploads: " + expired.error().message);
  }
}

} // namespace aloft::daemon
