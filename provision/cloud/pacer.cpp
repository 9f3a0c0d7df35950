#include "provision/cloud/pacer.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "os/files.hpp"
#include "os/system.hpp"
#include "provision/cloud/vendor.hpp"

namespace aloft::cloud {
namespace {

/// How long a call may take to reach the vendor, with a new connection.
constexpr duration longest_journey = 2s;
/// A new daemon would rather wait this long for its first token than keep a file.
constexpr duration longest_quick_interval = 1s;
/// A caller is told of a longer pause, and does not sit it out.
constexpr duration longest_wait = 60s;

/// How long the bucket of an earlier daemon still takes to fill.
duration time_to_fill(const std::string& file, duration from_empty) {
  if (!os::exists(file))
    return 0s;
  const auto full_at = parse_rfc3339(os::read_file(file).value_or(""));
  return full_at ? std::clamp<duration>(*full_at - os::now(), 0s, from_empty) : from_empty;
}

} // namespace

instant token_bucket::ready_at(int held) const {
  return held >= limit_.burst ? instant::max() : full_at_ - (limit_.burst - held - 1) * limit_.interval;
}

instant token_bucket::full_after(int count, instant time) const {
  return std::max(full_at_, time) + count * limit_.interval;
}

pacer::turn::turn(pacer& owner, std::vector<std::string> limits) : owner_{owner}, limits_{std::move(limits)} {
  for (const auto& name : limits_)
    ++owner_.buckets_.at(name).held;
  owner_.unspent_.push_back(this);
}

pacer::turn::~turn() {
  owner_.spend(*this, std::min(now(), arrived_by_));
  owner_.changed_.notify_all();
}

void pacer::turn::note_sending() {
  arrived_by_ = now() + longest_journey;
  owner_.changed_.notify_all();
}

bool pacer::turn::withdraw_sending() {
  owner_.settle(now());
  arrived_by_ = instant::max();
  return std::ranges::find(owner_.unspent_, this) != owner_.unspent_.end();
}

pacer::pacer(vendor& owner, const std::string& scope, const rate_limits& limits) : vendor_{owner} {
  for (const auto& [name, limit] : limits) {
    const auto from_empty = limit.burst * limit.interval;
    if (limit.interval <= longest_quick_interval) {
      buckets_.emplace(name, bucket{{limit, owner.began_at() + from_empty}});
    } else {
      auto file = fmt::format("{}/{}.{}.full-at", owner.directory(), scope, name);
      const auto full_at = now() + time_to_fill(file, from_empty);
      buckets_.emplace(name, bucket{{limit, full_at}, std::move(file)});
    }
  }
}

awaitable<result<std::unique_ptr<pacer::turn>>> pacer::take(std::vector<std::string> limits) {
  // Throws for a name that is not known, before there is a place in the queue to give up.
  ready_at(limits);
  const auto place = waiting_.insert(waiting_.end(), &limits);
  duration paused{0};
  while (true) {
    const auto time = now();
    const auto next_arrival = settle(time);
    for (const auto& name : limits)
      paused = std::max(paused, std::chrono::ceil<duration>(buckets_.at(name).paused_until - time));
    const auto own = ready_at(limits);
    const auto could_go = [&](const auto* other) { return ready_at(*other) <= time; };
    if (paused > longest_wait || (own <= time && std::none_of(waiting_.begin(), place, could_go)))
      break;
    // An older call that could go does so, and then wakes the rest.
    const auto wake_at = std::min({own > time ? own : instant::max(), next_arrival, time + longest_wait});
    co_await changed_.wait(std::chrono::ceil<duration>(wake_at - time));
  }
  waiting_.erase(place);
  changed_.notify_all();
  if (paused > longest_wait)
    co_return fail(ec::unavailable,
                   fmt::format("it has asked for a pause, of which {} s are left", paused / 1s));
  auto taken = std::make_unique<turn>(*this, limits);
  for (const auto& name : limits)
    if (const auto& each = buckets_.at(name); !each.file.empty())
      co_await remember(each);
  co_return taken;
}

void pacer::pause(const std::string& limit, duration length) {
  auto& until = buckets_.at(limit).paused_until;
  until = std::max(until, now() + length);
  changed_.notify_all();
}

instant pacer::ready_at(const std::vector<std::string>& limits) const {
  instant latest;
  for (const auto& name : limits) {
    const auto& each = buckets_.at(name);
    latest = std::max({latest, each.tokens.ready_at(each.held), each.paused_until});
  }
  return latest;
}

instant pacer::settle(instant time) {
  auto next_arrival = instant::max();
  for (auto next = unspent_.begin(); next != unspent_.end();) {
    auto& taken = **next++;
    if (taken.arrived_by_ <= time)
      spend(taken, taken.arrived_by_);
    else
      next_arrival = std::min(next_arrival, taken.arrived_by_);
  }
  return next_arrival;
}

void pacer::spend(turn& taken, instant time) {
  for (const auto& name : std::exchange(taken.limits_, {})) {
    auto& each = buckets_.at(name);
    --each.held;
    each.tokens.spend(time);
  }
  unspent_.remove(&taken);
}

awaitable<void> pacer::remember(const bucket& slow) {
  const auto left = slow.tokens.full_after(slow.held, now() + longest_journey) - now();
  const auto full_at = to_rfc3339(os::now() + std::chrono::ceil<duration>(left));
  // A full disk must not stop the call. At worst the vendor throttles the next daemon's first.
  co_await vendor_.context().loop.offload([&] {
    return os::make_directories(os::parent_of(slow.file)) &&
           os::replace_file(slow.file, full_at, os::durability::cached);
  });
}

} // namespace aloft::cloud
