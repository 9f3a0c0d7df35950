#include "io/event_loop.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <spdlog/spdlog.h>

namespace aloft::io {
namespace {

constexpr size_t pool_threads = 4;

awaitable<void> as_coroutine(std::move_only_function<void()>& work) {
  work();
  co_return;
}

} // namespace

struct event_loop::threads {
  asio::io_context context{1};
  /// A context stops itself when its last work is given up, which the pool may do after run() has returned.
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
  asio::thread_pool pool{pool_threads};
};

event_loop::event_loop() : threads_{std::make_unique<threads>()} {}

event_loop::~event_loop() = default;

asio::any_io_executor event_loop::executor() const {
  return threads_->context.get_executor();
}

void event_loop::run() {
  while (!threads_->context.stopped()) {
    try {
      threads_->context.run();
    } catch (const std::exception& error) {
      spdlog::error("unexpected error on the I/O thread: {}", error.what());
    }
  }
  threads_->context.restart();
}

void event_loop::stop() {
  threads_->context.stop();
}

void event_loop::post(std::move_only_function<void()> work) {
  asio::post(threads_->context, std::move(work));
}

void event_loop::spawn(awaitable<void> work) {
  asio::co_spawn(threads_->context, std::move(work), [](const std::exception_ptr& error) {
    if (error)
      std::rethrow_exception(error);
  });
}

awaitable<void> event_loop::run_on_pool(std::move_only_function<void()> work) {
  co_await asio::co_spawn(threads_->pool, as_coroutine(work), asio::use_awaitable);
}

awaitable<void> sleep_for(duration time) {
  asio::steady_timer timer{co_await asio::this_coro::executor, time};
  co_await timer.async_wait(asio::use_awaitable);
}

} // namespace aloft::io
