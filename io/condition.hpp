#pragma once

#include <memory>
#include <optional>

#include "core/base/time.hpp"
#include "io/awaitable.hpp"

namespace aloft::io {

/// Lets coroutines on the I/O thread wait for each other. A notification with no waiter is lost, so
/// wait in a loop that checks what is waited for. Destroying it wakes its waiters.
class condition {
public:
  condition();
  ~condition();

  /// False if the time ran out.
  awaitable<bool> wait(std::optional<duration> timeout = std::nullopt);

  /// Wakes the one that has waited longest.
  void notify_one();
  void notify_all();

private:
  struct waiters;
  std::unique_ptr<waiters> waiters_;
};

/// Bounds how many coroutines do something at once.
class semaphore {
public:
  explicit semaphore(size_t permits) : free_{permits} {}

  struct releaser {
    void operator()(semaphore* owner) const;
  };
  /// Given back when it is destroyed, which must be before the semaphore is.
  using permit = std::unique_ptr<semaphore, releaser>;

  awaitable<permit> acquire();

private:
  size_t free_;
  condition released_;
};

} // namespace aloft::io
