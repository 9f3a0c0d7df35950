#include "io/condition.hpp"

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/intrusive/list.hpp>

namespace aloft::io {
namespace {

namespace intrusive = boost::intrusive;

struct waiter : intrusive::list_base_hook<intrusive::link_mode<intrusive::auto_unlink>> {
  explicit waiter(const asio::any_io_executor& executor) : timer{executor} {}

  asio::steady_timer timer;
};

} // namespace

struct condition::waiters : intrusive::list<waiter, intrusive::constant_time_size<false>> {};

condition::condition() : waiters_{std::make_unique<waiters>()} {}

condition::~condition() {
  notify_all();
}

awaitable<bool> condition::wait(std::optional<duration> timeout) {
  waiter self{co_await asio::this_coro::executor};
  if (timeout)
    self.timer.expires_after(*timeout);
  else
    self.timer.expires_at(asio::steady_timer::time_point::max());
  waiters_->push_back(self);
  boost::system::error_code ignored;
  co_await self.timer.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
  co_return !self.is_linked();
}

void condition::notify_one() {
  if (waiters_->empty())
    return;
  waiters_->front().timer.cancel();
  waiters_->pop_front();
}

void condition::notify_all() {
  while (!waiters_->empty())
    notify_one();
}

void semaphore::releaser::operator()(semaphore* owner) const {
  ++owner->free_;
  owner->released_.notify_one();
}

awaitable<semaphore::permit> semaphore::acquire() {
  while (free_ == 0)
    co_await released_.wait();
  --free_;
  co_return permit{this};
}

} // namespace aloft::io
