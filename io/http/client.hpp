#pragma once

#include <memory>
#include <string>

#include "io/event_loop.hpp"
#include "io/http/message.hpp"

namespace aloft::io::http {

class engine;
class transfer;

/// A reply that is read as it comes, on a connection of its own. One call at a time, but for cancel().
class reply_stream {
public:
  explicit reply_stream(std::shared_ptr<transfer> source) : transfer_{std::move(source)} {}

  /// Sends the request, and waits for the status and the headers.
  awaitable<result<response>> head();

  /// The next of the body; nothing is its end. The server is held back while nobody reads.
  awaitable<result<std::string>> read(duration longest_silence);

  /// Closes the connection, and fails the call under way and all later ones.
  void cancel();

private:
  std::shared_ptr<transfer> transfer_;
};

/// HTTP on libcurl, on the I/O thread. Requests to one server share connections, as HTTP/2 streams where it
/// can. Redirects are not followed, and a reply of any status is a success.
///
/// A call fails with `unavailable` if the request was surely not sent or changes nothing (GET, HEAD), and
/// with `outcome_unknown` if the server may have acted.
class client {
public:
  /// Costs nothing: libcurl and TLS are set up by the first call.
  explicit client(event_loop& loop) : loop_{loop} {}

  awaitable<result<response>> send(request call);

  reply_stream stream(request call);

  /// For protocols that take over a connection.
  std::shared_ptr<engine> shared_engine();

private:
  event_loop& loop_;
  std::shared_ptr<engine> engine_;
};

} // namespace aloft::io::http
