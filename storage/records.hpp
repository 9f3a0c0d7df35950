#pragma once

#include <optional>
#include <vector>

#include "core/cluster/commands.hpp"
#include "core/cluster/state.hpp"
#include "core/volume/record.hpp"
#include "storage/cipher.hpp"
#include "storage/database.hpp"

namespace aloft::storage {

/// The records' keys and encoding, which docs/state.md lists. It reads, and says what to write; the
/// store actor does the writing. May be used from any thread.
class records {
public:
  records(const database& db, cipher secrets) : db_{db}, secrets_{std::move(secrets)} {}

  /// Adds to `changes` what turns `stored` into `current`, and brings `stored` up to date.
  void stage(const cluster& current, cluster& stored, batch& changes) const;

  /// With its unfinished jobs and open requests. Nothing if it is gone, or was never stored.
  result<std::optional<cluster>> load_cluster(const cluster_id& id) const;
  result<std::vector<cluster_id>> live_clusters() const;
  /// Their records alone, by id. One that is damaged is a failure in its place.
  result<std::vector<std::pair<cluster_id, result<cluster_record>>>> live_records() const;

  /// A cluster that is gone; its tokens are therefore finished.
  result<std::optional<cluster_record>> past_cluster(const cluster_id& id) const;
  /// The last cluster of that name to go, of those that the caller may see.
  result<std::optional<cluster_record>> past_cluster_named(const std::string& name, const caller& by) const;

  /// Of a cluster that is live or gone.
  result<std::optional<cluster_record>> find_cluster(const cluster_id& id) const;
  /// Visits those that are live, and those that are gone. One that cannot be read is passed over.
  result<void> each_cluster(const std::function<void(const cluster_record&)>& visit) const;
  /// Of the clusters that have gone this month or last.
  result<std::vector<past_spending>> recent_spending(timestamp now) const;
  /// Oldest first. Only the last lines are kept.
  result<std::vector<api::journal_line>> journal(const cluster_id& id) const;

  result<std::optional<job_record>> find_job(const cluster_id& cluster, job_id id) const;
  /// Nothing once the job has ended.
  result<std::optional<job_work>> find_work(const cluster_id& cluster, job_id id) const;
  /// Listed jobs, newest first.
  result<std::vector<job_record>> jobs(const cluster_id& cluster, size_t limit) const;

  result<std::optional<request_record>> find_request(const request_id& id) const;
  /// Newest first, of one user or of all.
  result<std::vector<request_record>> requests(std::optional<std::uint32_t> uid, size_t limit) const;

  /// A volume that is gone leaves no record.
  static change stage(const volume_record& record);
  /// Each, or why it cannot be read.
  result<std::vector<result<volume_record>>> volumes() const;

  /// From which a cluster's SSH keys are made. Nothing stores it.
  std::string secret_of(const cluster_id& id) const { return secrets_.derive("cluster/" + id.text); }
  std::string provider_secret(std::string_view purpose) const {
    return secrets_.derive("provider/" + std::string{purpose});
  }

  /// For managed_records.hpp and event_log.hpp.
  const database& db() const { return db_; }
  const cipher& secrets() const { return secrets_; }

private:
  void stage_job(const cluster_id& id, const job& current, bool is_new, batch& changes) const;
  result<std::optional<cluster_record>> live_record(const cluster_id& id) const;
  result<void> load_jobs(cluster& state) const;

  const database& db_;
  cipher secrets_;
};

} // namespace aloft::storage
