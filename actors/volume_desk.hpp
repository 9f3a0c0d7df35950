#pragma once

#include <deque>

#include "actors/protocols.hpp"
#include "core/volume/lifecycle.hpp"

namespace aloft::actors {

/// The registry's shell around all volumes: it decides, stores, then acts. It is no actor of its own, so
/// that a launch and a deletion which want the same volume are admitted one after the other.
class volume_desk {
public:
  volume_desk(registry_actor::pointer registry, store_actor store, const environment& world,
              const std::vector<volume_record>& stored);

  const volume_table& table() const { return volumes_; }

  /// Carries on with what each volume is owed. Until then the desk makes no call.
  void start();

  void take(const volume_command& order, const std::vector<volume_hold>& holds,
            callback<result<volume_receipt>> answer);
  void hear(const messages::volume_news& news);
  void committed();
  void wake(const messages::tick& tick);

private:
  void decide(std::string name);
  void decide_all();
  /// Runs it once all that has been decided so far is on disk.
  void when_stored(callback<> action);
  void perform(const volume_record& record, const volume_agenda& next);

  registry_actor::pointer registry_;
  store_actor store_;
  const environment& world_;
  volume_table volumes_;
  /// By name, as last handed to the store.
  std::map<std::string, volume_record> stored_;
  /// What waits for each write that is under way, oldest first.
  std::deque<std::vector<callback<>>> uncommitted_;
  std::map<volume_ticket, callback<result<volume_receipt>>> clients_;
  volume_ticket tickets_ = 0;
  alarm alarm_;
};

} // namespace aloft::actors
