#include "daemon/log_census.hpp"

#include <utility>

#include <fmt/core.h>

#include "actors/log.hpp"
#include "core/base/text.hpp"
#include "daemon/services.hpp"

namespace aloft::daemon {
namespace {

/// So that a flood of output costs one look at its job's record a second.
constexpr duration census_pause = 1s;
constexpr duration patience_with_census = 2s;

using bytes_by_uid = std::map<std::uint32_t, std::uint64_t>;

/// A log whose job cannot be read counts for nobody. What this yields blocks.
storage::log_store::size_visitor charge_submitters(const storage::records& records, bytes_by_uid& totals) {
  return [&records, &totals](const cluster_id& cluster, job_id id, std::uint64_t size_bytes) {
    if (const auto found = records.find_job(cluster, id).value_or(std::nullopt))
      totals[found->submitter.uid] += size_bytes;
  };
}

} // namespace

awaitable<void> log_census::keep_count() {
  while (true) {
    while (!has_grown_ && !needs_recount_)
      co_await work_came_.wait();
    bytes_by_uid found;
    const auto charge = charge_submitters(daemon_.state.records(), found);
    if (std::exchange(needs_recount_, false)) {
      const auto measured = co_await daemon_.loop.offload([&] { return daemon_.logs.measure_all(charge); });
      if (measured)
        used_bytes_.swap(found);
      else
        actors::log(actors::severity::warning, "", "",
                    "cannot measure the logs: " + measured.error().message);
      has_counted_ = true;
      counted_.notify_all();
    } else {
      has_grown_ = false;
      co_await daemon_.loop.offload([&] { daemon_.logs.measure_growth(charge); });
      for (const auto& [uid, added_bytes] : found)
        used_bytes_[uid] += added_bytes;
    }
    co_await io::sleep_for(census_pause);
  }
}

void log_census::note_output() {
  if (!std::exchange(has_grown_, true))
    work_came_.notify_all();
}

void log_census::recount() {
  needs_recount_ = true;
  work_came_.notify_all();
}

awaitable<result<void>> log_census::check(user who) {
  if (!has_counted_)
    co_await counted_.wait(patience_with_census);
  const auto found = used_bytes_.find(who.uid);
  const std::uint64_t used_mib = found == used_bytes_.end() ? 0 : found->second >> 20;
  if (used_mib < daemon_.rules.current()->settings.daemon.user_log_quota_mib)
    co_return result<void>{};
  // The file may have a higher one by now, and a launch that is refused here does not get to read it.
  const auto latest = co_await daemon_.current_config();
  const auto quota_mib = latest->settings.daemon.user_log_quota_mib;
  if (used_mib < quota_mib)
    co_return result<void>{};
  co_return fail(
      ec::no_space,
      fmt::format("the logs of {} take {} MiB, and a user's quota is {} MiB", quote(who.name), used_mib,
                  quota_mib),
      "in the daemon's config.yaml, raise daemon.user_log_quota_mib, or have the logs of ended jobs "
      "deleted sooner with retention.logs_days");
}

} // namespace aloft::daemon
