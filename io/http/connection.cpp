#include "io/http/connection.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::io::http {

connection::connection(const asio::any_io_executor& executor, std::unique_ptr<transfer> connected)
    : transfer_{std::move(connected)}, peer_{printable(transfer_->address().authority())}, socket_{executor} {
  curl_socket_t fd = CURL_SOCKET_BAD;
  curl_easy_getinfo(transfer_->handle(), CURLINFO_ACTIVESOCKET, &fd);
  boost::system::error_code refused;
  socket_.assign(fd, refused);
  if (refused)
    close();
}

connection::~connection() {
  close();
}

std::unexpected<failure> connection::lost(std::string_view why) const {
  return fail(ec::unavailable, fmt::format("the connection to {} {}", peer_, why));
}

result<bool> connection::receive(std::string& into, size_t limit_bytes) {
  if (!transfer_)
    return lost("is closed");
  const size_t before = into.size();
  std::array<char, size_t{32} << 10> buffer;
  while (into.size() - before < limit_bytes) {
    size_t count = 0;
    const auto code = curl_easy_recv(transfer_->handle(), buffer.data(), buffer.size(), &count);
    into.append(buffer.data(), count);
    if (count > 0)
      continue;
    // An end or an error shows again at the next call, once what came before it has been used.
    if (code == CURLE_AGAIN || into.size() > before)
      break;
    if (code != CURLE_OK)
      return lost(fmt::format("broke: {}", curl_easy_strerror(code)));
    return false;
  }
  return true;
}

result<size_t> connection::send(std::string_view bytes) {
  if (!transfer_)
    return lost("is closed");
  size_t count = 0;
  const auto code = curl_easy_send(transfer_->handle(), bytes.data(), bytes.size(), &count);
  if (code != CURLE_OK && code != CURLE_AGAIN)
    return lost(fmt::format("broke: {}", curl_easy_strerror(code)));
  return count;
}

awaitable<bool> connection::wait_until(direction ready, std::optional<duration> timeout) {
  if (!transfer_)
    co_return true;
  if (!std::exchange(awaited_[ready], true)) {
    using descriptor = asio::posix::stream_descriptor;
    socket_.async_wait(ready == readable ? descriptor::wait_read : descriptor::wait_write,
                       [weak = weak_from_this(), ready](boost::system::error_code) {
                         if (const auto alive = weak.lock()) {
                           alive->awaited_[ready] = false;
                           alive->ready_[ready].notify_all();
                         }
                       });
  }
  co_return co_await ready_[ready].wait(timeout);
}

void connection::close() {
  // The socket is libcurl's to close.
  socket_.release();
  transfer_.reset();
  for (auto& waiters : ready_)
    waiters.notify_all();
}

} // namespace aloft::io::http
