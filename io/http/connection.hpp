#pragma once

#include <array>

#include <boost/asio/posix/stream_descriptor.hpp>

#include "io/http/transfer.hpp"

namespace aloft::io::http {

/// The bytes of a connection that libcurl made, through its TLS and its proxy. Private to this folder.
class connection : public std::enable_shared_from_this<connection> {
public:
  enum direction { readable, writable };

  /// Takes a `connect_only` transfer that has ended well.
  connection(const asio::any_io_executor& executor, std::unique_ptr<transfer> connected);
  ~connection();

  /// Appends what has arrived, up to about `limit_bytes`, without waiting. False is the end.
  result<bool> receive(std::string& into, size_t limit_bytes);

  /// How much was taken without waiting. TLS requires that the rest is offered again, unmoved.
  result<size_t> send(std::string_view bytes);

  /// False if the time ran out. One waiter for each direction.
  awaitable<bool> wait_until(direction ready, std::optional<duration> timeout);

  /// Wakes the waiters, and fails all later calls.
  void close();

private:
  std::unexpected<failure> lost(std::string_view why) const;

  std::unique_ptr<transfer> transfer_;
  std::string peer_;
  asio::posix::stream_descriptor socket_;
  std::array<condition, 2> ready_;
  std::array<bool, 2> awaited_{};
};

} // namespace aloft::io::http
