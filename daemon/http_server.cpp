#include "daemon/http_server.hpp"

#include <boost/asio/steady_timer.hpp>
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

/// Room for the offsets with which a job of a thousand nodes resumes its logs.
constexpr size_t largest_header_bytes = 128 << 10;
/// How long a client may say nothing while the next request, or the rest of one, is due.
constexpr duration longest_silence = 10min;
/// All the time that a client on TCP has to show who it is.
constexpr duration patience_with_strangers = 15s;
/// Each may hold the largest header.
constexpr size_t most_strangers = 1024;
/// A browser that is shown a reply must not guess its type, keep it, frame it, or run what is in it.
constexpr std::string_view headers_for_browsers =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'\r\n"
    "X-Content-Type-Options: nosniff\r\nReferrer-Policy: no-referrer\r\nCache-Control: no-store\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\nCross-Origin-Resource-Policy: same-origin\r\n";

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

/// A connection that no longer speaks HTTP.
class switched_connection final : public io::byte_stream {
public:
  switched_connection(std::shared_ptr<client_stream> client, std::string received)
      : client_{std::move(client)}, received_{std::move(received)} {}

  awaitable<result<std::string>> read() override {
    // A client that never pauses would otherwise keep the I/O thread to itself.
    co_await io::sleep_for(0s);
    if (received_.empty())
      co_return co_await client_->read();
    co_return std::exchange(received_, {});
  }

  awaitable<result<void>> write(std::string_view bytes) override { return client_->write(bytes); }
  void close() override { client_->close(); }
  std::string diagnostics() const override { return {}; }

private:
  std::shared_ptr<client_stream> client_;
  std::string received_;
};

void close_when_due(asio::steady_timer& deadline, std::shared_ptr<client_stream> client) {
  deadline.async_wait([client = std::move(client)](error_code cancelled) {
    if (!cancelled)
      client->close();
  });
}

class connection final : public exchange {
public:
  connection(const asio::any_io_executor& executor, std::shared_ptr<client_stream> client)
      : client_{std::move(client)}, stranger_deadline_{executor, patience_with_strangers} {
    if (!client_->peer_uid)
      close_when_due(stranger_deadline_, client_);
  }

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
      outcome = co_await refuse(status_for(outcome.error().code), outcome.error());
    } else if (outcome && state_ == state::streaming) {
      outcome = co_await write("0\r\n\r\n");
    }
    if (state_ == state::switched)
      client_->close();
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

  awaitable<result<void>> reply(int status, std::string body,
                                std::string_view type = "application/json") override {
    state_ = state::answered;
    const auto framing =
        status == 204 ? "" : fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n", type, body.size());
    body.insert(0, head(status, framing));
    co_return co_await write(body);
  }

  awaitable<result<void>> stream(std::string piece, std::string_view type) override {
    auto before = std::exchange(state_, state::streaming) == state::streaming
                      ? ""
                      : head(200, fmt::format("Content-Type: {}\r\nTransfer-Encoding: chunked\r\n", type));
    piece.insert(0, fmt::format("{}{:x}\r\n", before, piece.size()));
    piece += "\r\n";
    co_return co_await write(piece);
  }

  awaitable<result<std::shared_ptr<io::byte_stream>>> switch_protocols(
      std::function<void()> on_hangup) override {
    if (!parser_->is_done())
      co_return fail(ec::invalid, "a request for an upgrade cannot have a body");
    state_ = state::switched;
    ALOFT_CO_TRY(co_await write(fmt::format(
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: {}\r\n\r\n", request_.upgrade)));
    client_->on_hangup(std::move(on_hangup));
    co_return std::make_shared<switched_connection>(client_, std::exchange(received_, {}));
  }

  void welcome() override {
    client_->has_shown_token = true;
    stranger_deadline_.cancel();
  }
  void hang_up() override { client_->close(); }

private:
  enum class state { unanswered, answered, streaming, switched };

  bool can_go_on() const { return state_ != state::switched && parser_->is_done() && parser_->keep_alive(); }

  std::string head(int status, std::string_view framing) const {
    const auto* advice = status == 503   ? "Retry-After: 1\r\n"
                         : status == 401 ? "WWW-Authenticate: Bearer\r\n"
                                         : "";
    return fmt::format(
        "HTTP/1.1 {} {}\r\n{}{}{}{}\r\n", status,
        std::string_view{http::obsolete_reason(http::int_to_status(static_cast<unsigned>(status)))}, framing,
        advice, client_->peer_uid ? "" : headers_for_browsers, can_go_on() ? "" : "Connection: close\r\n");
  }

  awaitable<result<void>> read_header() {
    parser_.emplace();
    parser_->header_limit(largest_header_bytes);
    while (!parser_->is_header_done())
      ALOFT_CO_TRY(co_await parse_more());
    const auto& header = parser_->get();
    request_ = {.method = std::string{header.method_string()},
                .peer_uid = client_->peer_uid,
                .peer_address = client_->peer_address,
                .host = std::string{header[http::field::host]},
                .origin = std::string{header[http::field::origin]},
                .authorization = std::string{header[http::field::authorization]},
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
    asio::steady_timer deadline{stranger_deadline_.get_executor(), longest_silence};
    close_when_due(deadline, client_);
    received_.shrink_to_fit();
    auto more = co_await client_->read();
    if (!more || more->empty())
      co_return fail(ec::invalid, "the request was cut short");
    received_ = received_.empty() ? std::move(*more) : received_ + *more;
    co_return result<void>{};
  }

  awaitable<result<void>> write(std::string_view bytes) { return client_->write(bytes); }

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

  std::shared_ptr<client_stream> client_;
  asio::steady_timer stranger_deadline_;
  std::string received_;
  std::optional<request_parser> parser_;
  http_request request_;
  bool expects_continue_ = false;
  state state_ = state::unanswered;
};

/// The oldest makes room for the newest, so that idlers cannot keep a real user out.
void enter_stranger(std::vector<std::weak_ptr<client_stream>>& strangers,
                    const std::shared_ptr<client_stream>& client, size_t most) {
  std::erase_if(strangers, [](const auto& one) { return one.expired() || one.lock()->has_shown_token; });
  strangers.emplace_back(client);
  if (strangers.size() <= most)
    return;
  strangers.front().lock()->close();
  strangers.erase(strangers.begin());
}

awaitable<result<void>> turn_away(exchange& /*client*/) {
  co_return fail(ec::unavailable, "the daemon has too many connections", "try again shortly");
}

awaitable<void> serve_connection(io::event_loop& loop, std::shared_ptr<client_stream> stream,
                                 std::shared_ptr<const http_handler> handler) {
  connection client{loop.executor(), std::move(stream)};
  if (!handler)
    co_await client.serve_one(turn_away);
  else
    while (co_await client.serve_one(*handler)) {
    }
}

} // namespace

awaitable<result<void>> exchange::refuse(int status, const failure& why) {
  return reply(status, to_json(api::error{why.code, why.message, unless_empty(why.hint)}));
}

awaitable<void> serve_http(io::event_loop& loop, os::descriptor listener, size_t most_connections,
                           http_handler handler, std::function<tls_context()> tls) {
  // Each connection that is served holds a share of this, so its use count is how many there are.
  auto served = std::make_shared<const http_handler>(std::move(handler));
  auto serve = [&loop, most_connections, served = std::move(served),
                strangers = std::vector<std::weak_ptr<client_stream>>{}](
                   std::shared_ptr<client_stream> client) mutable {
    if (!client->peer_uid)
      enter_stranger(strangers, client, std::min(most_strangers, most_connections / 2));
    const bool has_room = std::cmp_less_equal(served.use_count(), most_connections);
    loop.spawn(serve_connection(loop, std::move(client), has_room ? served : nullptr));
  };
  return accept_clients(loop, std::move(listener), std::move(tls), std::move(serve));
}

} // namespace aloft::daemon
