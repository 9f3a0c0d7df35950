#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "daemon/client_stream.hpp"

namespace aloft::daemon {

struct http_request {
  std::string method;
  /// The path's segments and the query, decoded.
  std::vector<std::string> path;
  std::multimap<std::string, std::string> query;
  /// One or the other, as in `client_stream`.
  std::optional<std::uint32_t> peer_uid;
  std::string peer_address;
  /// Headers.
  std::string host;
  std::string origin;
  std::string authorization;
  /// The protocol that the client asks to switch to, if any.
  std::string upgrade;
};

/// One request and its reply: one `reply`, any number of `stream`, or one `switch_protocols`.
class exchange {
public:
  virtual ~exchange() = default;

  virtual const http_request& request() const = 0;

  /// The next piece of the body; nothing is its end.
  virtual awaitable<result<std::string>> read() = 0;

  virtual awaitable<result<void>> reply(int status, std::string body,
                                        std::string_view type = "application/json") = 0;
  awaitable<result<void>> refuse(int status, const failure& why);

  /// Sends a piece of the body, and waits while the client does not read. Fails once the client has gone.
  virtual awaitable<result<void>> stream(std::string piece,
                                         std::string_view type = "application/x-ndjson") = 0;

  /// Grants the request's `upgrade`, and hands over the connection, which is closed when the handler returns.
  /// `on_hangup` is told if the client leaves, even while nobody reads.
  virtual awaitable<result<std::shared_ptr<io::byte_stream>>> switch_protocols(
      std::function<void()> on_hangup) = 0;

  /// Lets a connection over TCP last. A stranger's is closed after a few seconds.
  virtual void welcome() = 0;
  /// Cuts the connection, and so fails whatever uses it.
  virtual void hang_up() = 0;
};

/// A handler's failure becomes the reply, or cuts the stream if one has begun.
using http_handler = std::function<awaitable<result<void>>(exchange&)>;

/// Serves HTTP/1.1 on a listening socket, for ever. Past `most_connections`, clients are told to retry.
awaitable<void> serve_http(io::event_loop& loop, os::descriptor listener, size_t most_connections,
                           http_handler handler, std::function<tls_context()> tls = {});

} // namespace aloft::daemon
