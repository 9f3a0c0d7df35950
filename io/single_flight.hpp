#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "io/condition.hpp"

namespace aloft::io {

/// Lets coroutines that need the same thing at the same time share one attempt to get it.
template <class T>
class single_flight {
public:
  /// Runs `work`, unless an attempt is under way: then it yields that one's outcome.
  awaitable<result<T>> run(awaitable<result<T>> work) {
    if (const auto joined = current_) {
      while (!joined->outcome)
        co_await joined->ended.wait();
      co_return *joined->outcome;
    }
    const auto own = current_ = std::make_shared<flight>();
    try {
      own->outcome = co_await std::move(work);
    } catch (const std::exception& error) {
      // The others would wait for ever.
      own->outcome = fail(ec::failed, error.what());
    }
    current_.reset();
    own->ended.notify_all();
    co_return *own->outcome;
  }

private:
  struct flight {
    std::optional<result<T>> outcome;
    condition ended;
  };
  std::shared_ptr<flight> current_;
};

} // namespace aloft::io
