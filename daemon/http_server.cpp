#include "daemon/http_server.hpp"

#include <sys/socket.h>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/api/views.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"

namespace aloft::daemon {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using unix_socket = asio::local::stream_protocol::socket;

/// Room for the offsets with which a job of a thousand nodes resumes its logs.
constexpr size_t largest_header_bytes = 128 << 10;
constexpr size_t largest_read_bytes = 256 << 10;
/// How long a client may say nothing while the next request, or the rest of one, is due.
constexpr duration longest_silence = 10min;

int status_for(ec code) {
  switch (code) {
    case ec::invalid:
      return 400;
    case ec::forbidden:
      return 403;
    case ec::not_found:
      return 404;
    case ec::conflict:
    case ec::held:
      return 409;
    case ec::too_large:
      return 413;
    case ec::unsupported:
    case ec::no_capacity:
    case ec::quota_exceeded:
      return 422;
    case ec::unavailable:
      return 503;
    case ec::no_space:
      return 507;
    case ec::outcome_unknown:
    case ec::failed:
      break;
  }
  return 500;
}

result<std::string> decoded(std::string_view text) {
  if (auto bytes = percent_decode(text))
    return std::move(*bytes);
  return fail(ec::invalid, fmt::format("{} in the URL is not percent-encoded", quote(text)));
}

result<void> parse_target(std::string_view target, http_request& request) {
  const auto mark = target.find('?');
  for (const auto segment : split(target.substr(0, mark), '/')) {
    ALOFT_LET(name, decoded(segment));
    if (!name.empty())
      request.path.push_back(std::move(name));
  }
  for (const auto pair : split(mark == std::string_view::npos ? "" : target.substr(mark + 1), '&')) {
    const auto equals = pair.find('=');
    ALOFT_LET(name, decoded(pair.substr(0, equals)));
    ALOFT_LET(value, decoded(equals == std::string_view::npos ? "" : pair.substr(equals + 1)));
    if (!name.empty())
      request.query.emplace(std::move(name), std::move(value));
  }
  return {};
}

/// Appends what has come. Holds no buffer while it waits.
awaitable<error_code> receive_from(unix_socket& socket, std::string& received) {
  error_code error;
  if (socket.available(error) == 0) {
    received.shrink_to_fit();
    // Unlike a wait, a read tries at once, so it cannot miss data that has just arrived.
    char first = 0;
    co_await socket.async_read_some(asio::buffer(&first, 1),
                                    asio::redirect_error(asio::use_awaitable, error));
    if (!error)
      received += first;
  }
  if (const auto more = error ? 0 : std::min(socket.available(error), largest_read_bytes); more > 0) {
    const auto size = received.size();
    received.resize(size + more);
    received.resize(size + socket.read_some(asio::buffer(received) + size, error));
  }
  co_return error;
}

awaitable<result<void>> send_to(unix_socket& socket, std::string_view bytes) {
  error_code error;
  while (!bytes.empty() && !error)
    bytes.remove_prefix(co_await socket.async_write_some(asio::buffer(bytes),
                                                         asio::redirect_error(asio::use_awaitable, error)));
  if (error)
    co_return fail(ec::failed, "the client has gone: " + error.message());
  co_return result<void>{};
}

/// A connection that no longer speaks HTTP.
class switched_connection final : public io::byte_stream {
public:
  switched_connection(std::shared_ptr<unix_socket> socket, std::string received)
      : socket_{std::move(socket)}, received_{std::move(received)} {}

  awaitable<result<std::string>> read() override {
    // A client that never pauses would otherwise keep the I/O thread to itself.
    co_await io::sleep_for(0s);
    if (received_.empty())
      if (const auto error = co_await receive_from(*socket_, received_); error && error != asio::error::eof)
        co_return fail(ec::failed, "the client has gone: " + error.message());
    co_return std::exchange(received_, {});
  }

  awaitable<result<void>> write(std::string_view bytes) override { return send_to(*socket_, bytes); }

  void close() override {
    error_code ignored;
    socket_->close(ignored);
  }

  std::string diagnostics() const override { return {}; }

private:
  std::shared_ptr<unix_socket> socket_;
  std::string received_;
};

class connection final : public exchange {
public:
  connection(unix_socket socket, std::uint32_t peer_uid)
      : socket_{std::make_shared<unix_socket>(std::move(socket))}, peer_uid_{peer_uid} {}

  /// False when the connection is to be closed.
  awaitable<bool> serve_one(const http_handler& handler) {
    state_ = state::unanswered;
    auto outcome = co_await read_header();
    if (!outcome && !parser_->got_some())
      co_return false;
    try {
      if (outcome)
        outcome = co_await handler(*this);
    } catch (const std::exception& error) {
      spdlog::error("cluster=- request=- {} failed: {}", printable(join(request_.path, "/")),
                    printable(error.what()));
      outcome =
          fail(ec::failed, fmt::format("an internal error: {}", error.what()), "this is a bug in aloft");
    }
    if (!outcome && state_ == state::unanswered) {
      const auto& why = outcome.error();
      const api::error body{why.code, why.message, unless_empty(why.hint)};
      outcome = co_await reply(status_for(why.code), to_json(body));
    } else if (outcome && state_ == state::streaming) {
      outcome = co_await write("0\r\n\r\n");
    }
    if (error_code ignored; state_ == state::switched)
      socket_->close(ignored);
    co_return outcome&& can_go_on();
  }

  const http_request& request() const override { return request_; }

  awaitable<result<std::string>> read() override {
    if (std::exchange(expects_continue_, false))
      ALOFT_CO_TRY(co_await write("HTTP/1.1 100 Continue\r\n\r\n"));
    auto& body = parser_->get().body();
    while (body.empty() && !parser_->is_done())
      ALOFT_CO_TRY(co_await parse_more());
    co_return std::exchange(body, {});
  }

  awaitable<result<void>> reply(int status, std::string json) override {
    state_ = state::answered;
    const auto framing =
        status == 204 ? ""
                      : fmt::format("Content-Type: application/json\r\nContent-Length: {}\r\n", json.size());
    json.insert(0, head(status, framing));
    co_return co_await write(json);
  }

  awaitable<result<void>> stream(std::string lines) override {
    auto before = std::exchange(state_, state::streaming) == state::streaming
                      ? ""
                      : head(200, "Content-Type: application/x-ndjson\r\nTransfer-Encoding: chunked\r\n");
    lines.insert(0, fmt::format("{}{:x}\r\n", before, lines.size()));
    lines += "\r\n";
    co_return co_await write(lines);
  }

  awaitable<result<std::shared_ptr<io::byte_stream>>> switch_protocols(
      std::function<void()> on_hangup) override {
    if (!parser_->is_done())
      co_return fail(ec::invalid, "a request for an upgrade cannot have a body");
    state_ = state::switched;
    ALOFT_CO_TRY(co_await write(fmt::format(
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: {}\r\n\r\n", request_.upgrade)));
    socket_->async_wait(unix_socket::wait_error, [on_hangup = std::move(on_hangup)](error_code closed) {
      if (!closed)
        on_hangup();
    });
    co_return std::make_shared<switched_connection>(socket_, std::exchange(received_, {}));
  }

private:
  enum class state { unanswered, answered, streaming, switched };

  bool can_go_on() const { return state_ != state::switched && parser_->is_done() && parser_->keep_alive(); }

  std::string head(int status, std::string_view framing) const {
    return fmt::format(
        "HTTP/1.1 {} {}\r\n{}{}{}\r\n", status,
        std::string_view{http::obsolete_reason(http::int_to_status(static_cast<unsigned>(status)))}, framing,
        status == 503 ? "Retry-After: 1\r\n" : "", can_go_on() ? "" : "Connection: close\r\n");
  }

  awaitable<result<void>> read_header() {
    parser_.emplace();
    parser_->header_limit(largest_header_bytes);
    while (!parser_->is_header_done())
      ALOFT_CO_TRY(co_await parse_more());
    const auto& header = parser_->get();
    request_ = {.method = std::string{header.method_string()},
                .peer_uid = peer_uid_,
                .upgrade = std::string{header[http::field::upgrade]}};
    expects_continue_ = equals_ignoring_case(header[http::field::expect], "100-continue");
    co_return parse_target(header.target(), request_);
  }

  awaitable<result<void>> parse_more() {
    while (true) {
      if (!received_.empty()) {
        error_code error;
        received_.erase(0, parser_->put(asio::buffer(received_), error));
        if (!error)
          co_return result<void>{};
        if (error != http::error::need_more || received_.size() > largest_header_bytes)
          co_return fail(error == http::error::header_limit ? ec::too_large : ec::invalid,
                         "not a valid HTTP request: " + error.message());
      }
      ALOFT_CO_TRY(co_await receive());
    }
  }

  awaitable<result<void>> receive() {
    asio::steady_timer deadline{socket_->get_executor(), longest_silence};
    deadline.async_wait([socket = socket_](error_code cancelled) {
      if (!cancelled)
        socket->close(cancelled);
    });
    if (const auto error = co_await receive_from(*socket_, received_))
      co_return fail(ec::invalid, "the request was cut short: " + error.message());
    co_return result<void>{};
  }

  awaitable<result<void>> write(std::string_view bytes) { return send_to(*socket_, bytes); }

  /// Takes the body as it comes, so that its declared length reserves nothing.
  struct piecewise_body : http::string_body {
    struct reader : http::string_body::reader {
      using http::string_body::reader::reader;
      void init(const boost::optional<std::uint64_t>&, error_code& error) { error = {}; }
    };
  };

  struct request_parser : http::request_parser<piecewise_body> {
    request_parser() { body_limit(std::numeric_limits<std::uint64_t>::max()); }
  };

  std::shared_ptr<unix_socket> socket_;
  std::uint32_t peer_uid_;
  std::string received_;
  std::optional<request_parser> parser_;
  http_request request_;
  bool expects_continue_ = false;
  state state_ = state::unanswered;
};

awaitable<result<void>> turn_away(exchange& /*client*/) {
  co_return fail(ec::unavailable, "the daemon has too many connections", "try again shortly");
}

/// Each connection holds a share of `handler`, so its use count is how many there are.
awaitable<void> serve_connection(unix_socket socket, std::shared_ptr<const http_handler> handler) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.native_handle(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    co_return;
  connection client{std::move(socket), peer.uid};
  if (!handler)
    co_await client.serve_one(turn_away);
  else
    while (co_await client.serve_one(*handler)) {
    }
}

} // namespace

awaitable<void> serve_http(io::event_loop& loop, os::descriptor listener, size_t most_connections,
                           http_handler handler) {
  asio::local::stream_protocol::acceptor acceptor{loop.executor(), {}, listener.release()};
  const auto shared = std::make_shared<const http_handler>(std::move(handler));
  while (true) {
    error_code error;
    auto socket = co_await acceptor.async_accept(asio::redirect_error(asio::use_awaitable, error));
    if (error) {
      spdlog::warn("cluster=- request=- cannot accept a connection: {}", error.message());
      co_await io::sleep_for(100ms);
      continue;
    }
    const bool has_room = static_cast<size_t>(shared.use_count()) <= most_connections;
    loop.spawn(serve_connection(std::move(socket), has_room ? shared : nullptr));
  }
}

} // namespace aloft::daemon
