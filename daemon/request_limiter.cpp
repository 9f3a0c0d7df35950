#include "daemon/request_limiter.hpp"

#include <fmt/core.h>

#include "provision/cloud/pacer.hpp"

namespace aloft::daemon {

result<void> request_limiter::admit(std::uint32_t uid, int per_second, cloud::instant now) {
  if (now >= next_sweep_) {
    std::erase_if(full_at_, [&](const auto& entry) { return entry.second <= now; });
    next_sweep_ = now + burst;
  }
  const auto interval = duration{1s} / per_second;
  auto& full_at = full_at_.try_emplace(uid, now).first->second;
  const cloud::token_bucket bucket{{static_cast<int>(burst / interval), interval}, full_at};
  if (bucket.ready_at(0) > now)
    return fail(
        ec::unavailable,
        fmt::format("your requests come faster than daemon.requests_per_second, which is {}", per_second),
        "try again shortly, or raise it");
  full_at = bucket.full_after(1, now);
  return {};
}

} // namespace aloft::daemon
