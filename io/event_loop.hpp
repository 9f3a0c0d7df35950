#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/base/time.hpp"
#include "io/awaitable.hpp"

namespace aloft::io {

/// The one I/O thread, and a fixed pool of threads for calls that block. All coroutines run on the I/O
/// thread, so what only they touch needs no lock.
class event_loop {
public:
  event_loop();
  ~event_loop();

  asio::any_io_executor executor() const;

  /// Makes the calling thread the I/O thread until stop().
  void run();

  /// These three may be called from any thread. An exception that escapes is logged.
  void stop();
  void post(std::move_only_function<void()> work);
  void spawn(awaitable<void> work);

  /// Runs `work` on the pool, and resumes on the I/O thread with its result or its exception.
  template <class Work, class Result = std::invoke_result_t<Work>>
  awaitable<Result> offload(Work work) {
    if constexpr (std::is_void_v<Result>) {
      co_await run_on_pool(std::move(work));
    } else {
      std::optional<Result> outcome;
      co_await run_on_pool([&] { outcome.emplace(work()); });
      co_return std::move(*outcome);
    }
  }

private:
  awaitable<void> run_on_pool(std::move_only_function<void()> work);

  struct threads;
  std::unique_ptr<threads> threads_;
};

awaitable<void> sleep_for(duration time);

} // namespace aloft::io
