#include "io/http/client.hpp"

#include "io/http/transfer.hpp"

namespace aloft::io::http {

awaitable<result<response>> reply_stream::head() {
  ALOFT_CO_TRY(co_await transfer_->wait_for(transfer::goal::head, transfer_->call().timeout));
  co_return transfer_->head();
}

awaitable<result<std::string>> reply_stream::read(duration longest_silence) {
  ALOFT_CO_TRY(co_await transfer_->wait_for(transfer::goal::more_body, longest_silence));
  co_return transfer_->take_body();
}

void reply_stream::cancel() {
  transfer_->cancel();
}

awaitable<result<response>> client::send(request call) {
  transfer work{shared_engine(), std::move(call), transfer::kind::whole};
  ALOFT_CO_TRY(co_await work.wait_for(transfer::goal::end, work.call().timeout));
  auto reply = work.head();
  reply.body = work.take_body();
  co_return reply;
}

reply_stream client::stream(request call) {
  return reply_stream{std::make_shared<transfer>(shared_engine(), std::move(call), transfer::kind::streamed)};
}

std::shared_ptr<engine> client::shared_engine() {
  if (!engine_)
    engine_ = std::make_shared<engine>(loop_.executor());
  return engine_;
}

} // namespace aloft::io::http
