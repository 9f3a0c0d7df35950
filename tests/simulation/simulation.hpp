#pragma once

#include <memory>

#include "actors/control_plane.hpp"
#include "core/cluster/budgets.hpp"
#include "simulation/faulty_cloud.hpp"
#include "support/memory_database.hpp"

namespace aloft::testing {

inline const std::vector<std::string> none;

struct task_shape {
  int nodes = 1;
  /// On each node, for the job and, at a launch, for the cluster.
  int gpus = 0;
  std::optional<std::string> setup;
  std::optional<std::string> run = "1 0";
  /// The accounts to try, in order.
  std::vector<std::string> accounts = {"east"};
  bool retry_until_up = false;
  std::vector<port_range> ports;
  /// By name; an empty one is ephemeral. A named one pins the task to the account `east`.
  std::vector<std::string> volumes;
  int race = 1;
  std::optional<autostop_request> autostop;
  /// Its offers are a cloud's: they cost $2 an hour, can be stopped, and have their refusals remembered.
  bool is_rented = false;
  bool can_stop = true;
};

/// The account `spot` has spot machines, at 30% of the price.
launch_command launch_for(const task_shape& task);

/// Plans as the daemon does, from shapes in place of files.
class simulated_planner final : public actors::run_planner {
public:
  simulated_planner(timeline& time, const faulty_cloud& cloud) : time_{time}, cloud_{cloud} {}

  std::map<request_id, std::vector<task_shape>> sources;
  /// Plans fail while it is set.
  bool config_is_broken = false;

  void plan(managed::run_plan wanted, std::string cluster_name, user owner,
            actors::callback<result<command>> answer) override;

private:
  timeline& time_;
  const faulty_cloud& cloud_;
};

/// The real actors on one thread, with a virtual clock, a faulty cloud and a disk that a crash catches
/// in mid-write. The same seed gives the same run.
class simulation {
public:
  explicit simulation(std::uint64_t seed = 1, managed::policy job_limits = {});
  ~simulation();

  timeline time;
  faulty_cloud cloud{time};
  simulated_planner planner{time, cloud};
  memory_database disk;
  storage::records records;
  budget_ledger budgets;
  /// Whose commands and jobs are sent from now on.
  caller client{{1000, "alice"}};
  /// Writes fail while it is set.
  bool disk_is_full = false;
  /// A broken disk, which says that a write is synced long before it is.
  bool disk_lies = false;
  int writes = 0;

  /// Like aloftctl, these send their request again after each crash, until it is answered.
  request_id launch(const std::string& name, const task_shape& task = {});
  request_id exec(const std::string& name, const task_shape& task = {});
  request_id cancel(const std::string& name, std::vector<job_id> jobs);
  request_id down(const std::string& name, bool purge = false);
  request_id stop(const std::string& name);
  request_id start(const std::string& name, const start_command& how = {});
  request_id autostop(const std::string& name, const autostop_request& wanted);
  void resend(const request_id& id);

  /// These two are resent likewise. Each yields its position in `volume_answers`.
  size_t apply_volume(const std::string& name, volume_access access = volume_access::read_write_once,
                      std::optional<std::string> imports = std::nullopt);
  size_t delete_volume(const std::string& name, bool purge = false);
  std::vector<std::optional<result<volume_receipt>>> volume_answers;
  result<volume_receipt> finish(size_t volume_order);
  /// As it is stored.
  std::optional<volume_record> volume(const std::string& name) const;

  /// Resent likewise. It yields its position in `receipts`.
  size_t manage(actors::managed_order order);
  std::vector<std::optional<result<actors::managed_receipt>>> receipts;

  /// Delivers one message, or lets one thing happen. False if nothing is due by `limit`.
  bool step(timestamp limit = timestamp::max());
  void run_for(duration span);
  /// False if it did not come true within `limit`.
  bool run_until(const std::function<bool()>& condition, duration limit = 1h);
  /// Its final state; throws if it is refused, or does not end.
  api::request finish(const request_id& id);

  /// As when a laptop sleeps.
  void crash_and_restart_daemon(bool held = false, duration away = 0s);
  actors::control_plane& daemon() { return *control_; }

  /// What the client has been told, if anything.
  std::map<request_id, result<api::request>> answers;

  std::optional<api::cluster> status(const std::string& name);
  std::optional<api::request> request(const request_id& id) const;
  /// Of the last cluster of that name.
  job_record job(const std::string& name, job_id id) const;
  cluster_record record(const std::string& name) const;
  result<void> health();

  /// The promises that were broken, given that all has come to rest.
  std::vector<std::string> broken_promises() const;

private:
  request_id submit(const std::string& name, decltype(command::action) action);
  void write(storage::batch changes, actors::callback<result<void>> done);
  void check_intent_is_stored(const create_request& request);
  size_t change_volume(decltype(volume_command::action) action);
  void send_volume_order(size_t position);
  void send_managed_order(size_t position);
  void check_volumes_and_footholds(std::vector<std::string>& broken) const;
  void stop_daemon();
  cluster_id id_of(const std::string& name) const;

  struct actor_runtime;
  std::unique_ptr<actor_runtime> runtime_;
  actors::environment world_;
  std::unique_ptr<actors::control_plane> control_;
  std::map<request_id, command> sent_;
  std::vector<volume_command> volume_orders_;
  std::vector<actors::managed_order> managed_orders_;
  int clusters_made_ = 0;
};

} // namespace aloft::testing
