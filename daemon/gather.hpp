#pragma once

#include "actors/control_plane.hpp"
#include "io/condition.hpp"
#include "io/event_loop.hpp"

namespace aloft::daemon {
namespace gather_detail {

template <class Answer>
struct answers {
  std::vector<result<Answer>> each;
  size_t pending = 0;
  io::condition changed;
};

template <class Answer>
awaitable<void> keep_answer(awaitable<result<Answer>> call, std::shared_ptr<answers<Answer>> all,
                            size_t position) {
  const auto done = actors::on_completion([all] {
    --all->pending;
    all->changed.notify_all();
  });
  all->each[position] = co_await std::move(call);
}

} // namespace gather_detail

/// Runs the calls side by side, so that a slow one delays no other, and yields their answers in order.
template <class Answer>
awaitable<std::vector<result<Answer>>> gather(io::event_loop& loop,
                                              std::vector<awaitable<result<Answer>>> calls) {
  const auto all = std::make_shared<gather_detail::answers<Answer>>();
  all->each.resize(calls.size(), fail(ec::failed, "the call ended with an internal error"));
  all->pending = calls.size();
  for (size_t i = 0; i < calls.size(); ++i)
    loop.spawn(gather_detail::keep_answer<Answer>(std::move(calls[i]), all, i));
  while (all->pending > 0)
    co_await all->changed.wait();
  co_return std::move(all->each);
}

} // namespace aloft::daemon
