#pragma once

#include <map>

#include "core/cluster/commands.hpp"
#include "io/event_loop.hpp"

namespace aloft::daemon {

/// Who a Unix user is to the daemon. Used on the I/O thread.
class identities {
public:
  identities(io::event_loop& loop, std::vector<std::string> admins)
      : loop_{loop}, admins_{std::move(admins)} {}

  awaitable<caller> of(std::uint32_t uid);

private:
  io::event_loop& loop_;
  std::vector<std::string> admins_;
  std::map<std::uint32_t, std::string> names_;
};

} // namespace aloft::daemon
