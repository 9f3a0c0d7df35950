#pragma once

#include <map>
#include <memory>

#include "core/base/ids.hpp"
#include "io/condition.hpp"

namespace aloft::daemon {

/// Wakes those who follow a cluster when something of it is stored or printed. It carries no data: they
/// look for themselves, so a slow one holds up nobody. Used on the I/O thread.
class bulletin {
  struct topic {
    std::uint64_t version = 0;
    io::condition changed;
  };

public:
  class subscription {
  public:
    subscription(bulletin& board, cluster_id cluster);
    subscription(const subscription&) = delete;
    subscription& operator=(const subscription&) = delete;
    ~subscription();

    /// Waits for a change since the last call, or since it was made. False if the time ran out.
    awaitable<bool> next(duration timeout);

  private:
    bulletin& board_;
    cluster_id cluster_;
    std::shared_ptr<topic> topic_;
    std::uint64_t seen_ = 0;
  };

  void announce(const cluster_id& cluster);

private:
  std::map<cluster_id, std::weak_ptr<topic>> topics_;
};

} // namespace aloft::daemon
