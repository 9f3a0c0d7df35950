#include "actors/control_plane.hpp"

#include <algorithm>
#include <thread>

#include <caf/actor_system_config.hpp>

#include "actors/log.hpp"
#include "actors/protocols.hpp"
#include "core/cluster/budgets.hpp"
#include "storage/event_log.hpp"
#include "storage/managed_records.hpp"

namespace aloft::actors {
namespace {

class registry_client final : public control_plane {
public:
  explicit registry_client(registry_actor registry) : registry_{std::move(registry)} {}
  ~registry_client() override { caf::anon_send_exit(registry_, caf::exit_reason::user_shutdown); }

  void submit(command order, callback<result<api::request>> answer) override {
    caf::anon_send(registry_,
                   messages::submit{std::make_shared<const command>(std::move(order)), std::move(answer)});
  }
  void find_request(request_id id, callback<result<std::optional<request_record>>> answer) override {
    caf::anon_send(registry_, messages::find_request{std::move(id), std::move(answer)});
  }
  void open_requests(callback<std::vector<request_record>> answer) override {
    caf::anon_send(registry_, messages::open_requests{std::move(answer)});
  }
  void find_clusters(cluster_filter filter, callback<std::vector<summary_ptr>> answer) override {
    caf::anon_send(registry_, messages::find_clusters{std::move(filter), std::move(answer)});
  }
  void refresh(cluster_filter filter, callback<> answer) override {
    caf::anon_send(registry_,
                   messages::refresh_clusters{std::move(filter), on_completion(std::move(answer))});
  }
  completion open_session(std::string cluster_name, std::string node) override {
    caf::anon_send(registry_, messages::session{cluster_name, node, 1});
    return on_completion(
        [registry = registry_, cluster_name = std::move(cluster_name), node = std::move(node)] {
          caf::anon_send(registry, messages::session{cluster_name, node, -1});
        });
  }
  void change_volume(volume_command order, callback<result<volume_receipt>> answer) override {
    caf::anon_send(registry_, messages::change_volume{std::move(order), std::move(answer)});
  }
  void count_volumes(callback<volume_census> answer) override {
    caf::anon_send(registry_, messages::count_volumes{std::move(answer)});
  }
  void manage(managed_order order, callback<result<managed_receipt>> answer) override {
    caf::anon_send(registry_, messages::for_manager{messages::manage{std::move(order), std::move(answer)}});
  }
  void find_live_jobs(job_filter filter, callback<std::vector<api::managed_job>> answer) override {
    caf::anon_send(registry_,
                   messages::for_manager{messages::find_live_jobs{std::move(filter), std::move(answer)}});
  }
  void find_pools(callback<std::vector<pool_summary>> answer) override {
    caf::anon_send(registry_, messages::for_manager{messages::find_pools{std::move(answer)}});
  }
  void store(storage::batch changes, callback<> done) override {
    caf::anon_send(registry_, messages::commit{std::move(changes), std::move(done)});
  }
  void review_budgets() override { caf::anon_send(registry_, messages::review_budgets{}); }
  void resume() override { caf::anon_send(registry_, messages::resume{}); }
  void check_health(callback<result<void>> answer) override {
    caf::anon_send(registry_, messages::check_health{std::move(answer)});
  }

private:
  registry_actor registry_;
};

struct actor_threads {
  struct configuration : caf::actor_system_config {
    configuration() {
      // The default policy, work stealing, polls while it is idle.
      set("scheduler.policy", caf::atom("sharing"));
      set("scheduler.max-threads",
          static_cast<size_t>(std::clamp(std::thread::hardware_concurrency(), 2U, 8U)));
    }
  };

  configuration config;
  caf::actor_system system{config};
};

} // namespace

completion on_completion(callback<> action) {
  return std::shared_ptr<callback<>>{new callback<>{std::move(action)}, [](callback<>* last) {
                                       const std::unique_ptr<callback<>> owned{last};
                                       (*owned)();
                                     }};
}

failure daemon_is_held() {
  return {ec::held, "the daemon is held, because its state was copied or restored",
          "make sure that no other daemon uses the original, then run `aloftctl daemon resume`"};
}

std::shared_ptr<caf::actor_system> make_actor_system() {
  const auto threads = std::make_shared<actor_threads>();
  return {threads, &threads->system};
}

result<std::unique_ptr<control_plane>> control_plane::start(caf::actor_system& system,
                                                            const environment& world, bool held) {
  ALOFT_LET(records, world.records.live_records());
  stored_state stored;
  stored.clusters.reserve(records.size());
  std::map<std::string, int> namesakes;
  for (const auto& [id, record] : records)
    if (record)
      ++namesakes[record->name];
  for (auto& [id, record] : records) {
    // A name is free again if its cluster was passed over at an earlier start.
    if (record && namesakes.at(record->name) > 1)
      if (const auto whole = world.records.load_cluster(id); !whole)
        record = fail(whole.error());
    if (record)
      stored.clusters.push_back(std::move(*record));
    else
      log_damaged_cluster(id, record.error());
  }
  ALOFT_LET(volumes, world.records.volumes());
  for (auto& one : volumes) {
    if (one)
      stored.volumes.push_back(std::move(*one));
    else
      log(severity::error, "", "", one.error().message + "; its storage is left alone");
  }
  std::vector<failure> damage;
  ALOFT_LET(board, storage::managed_records{world.records}.load(damage));
  for (const auto& why : damage)
    log(severity::error, "", "", why.message + "; its clusters are left alone");
  stored.board = std::move(board);
  ALOFT_LET(last_event, storage::event_log{world.records.db()}.last_position());
  stored.last_event = last_event;
  ALOFT_LET(spending, world.records.recent_spending(world.now()));
  world.policy.budgets->open(spending);
  for (const auto& one : stored.clusters)
    world.policy.budgets->settle(one, world.now());
  return std::make_unique<registry_client>(spawn_registry(system, world, std::move(stored), held));
}

void log_damaged_cluster(const cluster_id& id, const failure& why) {
  log(severity::error, "", "", why.message + "; the nodes with the token " + id.text + "-* are left alone");
}

caf::error end_with(std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    return caf::make_error(caf::sec::runtime_error, std::string{error.what()});
  } catch (...) {
    return caf::sec::runtime_error;
  }
}

std::string cause_of(const caf::error& reason) {
  const auto& context = reason.context();
  return context.match_elements<std::string>() ? context.get_as<std::string>(0) : caf::to_string(reason);
}

} // namespace aloft::actors
