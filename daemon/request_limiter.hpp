#pragma once

#include <cstdint>
#include <map>

#include "core/base/failure.hpp"
#include "provision/cloud/instant.hpp"

namespace aloft::daemon {

/// Keeps each user to `daemon.requests_per_second`. Used on the I/O thread.
class request_limiter {
public:
  /// A user who has been quiet may make this many seconds' calls at once.
  static constexpr std::chrono::seconds burst{5};

  /// Counts one call, or fails with `unavailable` and counts nothing. `per_second` is from 1 to a million,
  /// and may differ from call to call.
  result<void> admit(std::uint32_t uid, int per_second, cloud::instant now);

  /// Only those who called within two `burst`s of the last call.
  size_t users_remembered() const { return full_at_.size(); }

private:
  /// When each user's bucket is full again. One that is full needs no entry.
  std::map<std::uint32_t, cloud::instant> full_at_;
  cloud::instant next_sweep_;
};

} // namespace aloft::daemon
