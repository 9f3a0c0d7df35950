#pragma once

#include <functional>
#include <map>
#include <random>

#include "core/base/time.hpp"

namespace aloft::testing {

/// Virtual time, the seed's randomness, and what is due to happen outside the actors.
class timeline {
public:
  explicit timeline(std::uint64_t seed) : random_{seed} {}

  timestamp now() const { return now_; }

  /// From 0 to `bound` - 1.
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool chance(double probability) { return static_cast<double>(below(1'000'000)) < probability * 1e6; }
  duration between(duration least, duration most) {
    return least +
           duration{static_cast<std::int64_t>(below(static_cast<std::uint64_t>((most - least).count()) + 1))};
  }

  /// In the world: it happens whatever becomes of the daemon.
  void after(duration delay, std::function<void()> action) {
    due_.emplace(now_ + delay, entry{std::move(action), false});
  }

  /// In the daemon: a crash cancels it.
  void in_daemon_after(duration delay, std::function<void()> action) {
    due_.emplace(now_ + delay, entry{std::move(action), true});
  }

  /// Counts the daemon's lives. An answer meant for an earlier one is never delivered.
  int life() const { return life_; }
  void answer(int life, std::function<void()> action) {
    if (life == life_)
      in_daemon_after(between(0ms, 50ms), std::move(action));
  }

  void crash() {
    ++life_;
    std::erase_if(due_, [](const auto& event) { return event.second.in_daemon; });
  }

  timestamp next_due() const { return due_.empty() ? timestamp::max() : due_.begin()->first; }
  void move_to(timestamp time) { now_ = std::max(now_, time); }
  void run_next() { due_.extract(due_.begin()).mapped().action(); }

private:
  struct entry {
    std::function<void()> action;
    bool in_daemon = false;
  };

  std::mt19937_64 random_;
  timestamp now_ = std::chrono::sys_days{std::chrono::year{2030} / 1 / 1};
  std::multimap<timestamp, entry> due_;
  int life_ = 0;
};

} // namespace aloft::testing
