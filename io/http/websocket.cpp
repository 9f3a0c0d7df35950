#include "io/http/websocket.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <openssl/sha.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "core/base/version.hpp"
#include "io/http/connection.hpp"
#include "os/system.hpp"

namespace aloft::io::http {
namespace {

enum opcode : std::uint8_t { continuation = 0, text = 1, binary = 2, goodbye = 8, ping = 9, pong = 10 };

constexpr std::uint8_t final_bit = 0x80;
constexpr std::uint8_t mask_bit = 0x80;
constexpr size_t read_ahead_bytes = size_t{128} << 10;
constexpr size_t handshake_limit_bytes = size_t{256} << 10;
constexpr size_t bytes_per_turn = size_t{512} << 10;
/// Load balancers commonly drop a connection that is idle for 60 s.
constexpr duration ping_after = 25s;

std::string frame(opcode kind, std::string_view payload) {
  const size_t length_bytes = payload.size() < 126 ? 0 : payload.size() < 65536 ? 2 : 8;
  std::string out{static_cast<char>(final_bit | kind)};
  out += static_cast<char>(mask_bit | (length_bytes == 0 ? payload.size() : length_bytes == 2 ? 126 : 127));
  for (size_t i = length_bytes; i-- > 0;)
    out += static_cast<char>(payload.size() >> (8 * i));
  const auto random = os::random_bytes(4);
  const std::array mask{random[0], random[1], random[2], random[3]};
  out.append(random).append(payload);
  char* masked = out.data() + out.size() - payload.size();
  for (size_t i = 0; i < payload.size(); ++i)
    masked[i] = static_cast<char>(masked[i] ^ mask[i % 4]);
  return out;
}

std::string accept_value(const std::string& key) {
  const auto salted = key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(salted.data()), salted.size(), digest.data());
  return to_base64({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

std::string upgrade_request(const transfer& connected, const std::string& key) {
  auto out = fmt::format(
      "GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: aloft/{}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
      "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n",
      connected.address().target, connected.address().authority(), version(), key);
  for (const auto& [name, value] : connected.call().headers)
    out += fmt::format("{}: {}\r\n", name, value);
  return out + "\r\n";
}

/// Nothing until the last chunk has come.
std::optional<std::string> join_chunks(std::string_view encoded) {
  std::string body;
  for (auto end = encoded.find("\r\n"); end != std::string_view::npos; end = encoded.find("\r\n")) {
    size_t size = 0;
    std::from_chars(encoded.begin(), encoded.begin() + end, size, 16);
    encoded.remove_prefix(end + 2);
    if (size == 0)
      return body;
    if (encoded.size() < 2 || size > encoded.size() - 2)
      break;
    body += encoded.substr(0, size);
    encoded.remove_prefix(size + 2);
  }
  return std::nullopt;
}

/// The reply in `received`, once it is complete. After an upgrade, its body is the first of the frames.
std::optional<response> complete_reply(std::string_view received, bool more_may_come) {
  const auto head_end = received.find("\r\n\r\n");
  if (head_end == std::string_view::npos)
    return std::nullopt;
  response reply;
  for (const auto line : split(received.substr(0, head_end), '\n'))
    reply.add_head_line(line);
  reply.body = received.substr(head_end + 4);
  if (reply.status == 101)
    return reply;
  if (equals_ignoring_case(reply.header("Transfer-Encoding").value_or(""), "chunked")) {
    if (auto body = join_chunks(reply.body)) {
      reply.body = std::move(*body);
      return reply;
    }
  } else if (const auto length = parse_number<size_t>(reply.header("Content-Length").value_or(""))) {
    if (reply.body.size() >= *length)
      return reply;
  }
  return more_may_come ? std::nullopt : std::optional{reply};
}

awaitable<result<response>> shake_hands(connection& link, std::string_view greeting,
                                        std::chrono::steady_clock::time_point deadline) {
  std::string received;
  for (;;) {
    if (!greeting.empty()) {
      ALOFT_CO_LET(count, link.send(greeting));
      greeting.remove_prefix(count);
    }
    ALOFT_CO_LET(open, link.receive(received, read_ahead_bytes));
    const bool more_may_come = open && received.size() < handshake_limit_bytes;
    if (auto reply = complete_reply(received, more_may_come))
      co_return std::move(*reply);
    if (!more_may_come)
      co_return fail(ec::outcome_unknown, "the server sent no reply to the WebSocket handshake");
    const auto left = std::chrono::ceil<duration>(deadline - std::chrono::steady_clock::now());
    if (left <= 0s)
      co_return fail(ec::outcome_unknown, "the server did not answer the WebSocket handshake in time");
    co_await link.wait_until(greeting.empty() ? connection::readable : connection::writable, left);
  }
}

} // namespace

awaitable<result<websocket_reply>> open_websocket(client& through, request call) {
  const auto timeout = call.timeout;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  auto dial =
      std::make_unique<transfer>(through.shared_engine(), std::move(call), transfer::kind::connect_only);
  ALOFT_CO_TRY(co_await dial->wait_for(transfer::goal::end, timeout));
  const auto key = to_base64(os::random_bytes(16));
  const auto greeting = upgrade_request(*dial, key);
  const auto executor = co_await asio::this_coro::executor;
  auto link = std::make_shared<connection>(executor, std::move(dial));
  ALOFT_CO_LET(reply, co_await shake_hands(*link, greeting, deadline));
  if (reply.status != 101)
    co_return websocket_reply{std::move(reply), nullptr};
  if (reply.header("Sec-WebSocket-Accept") != accept_value(key))
    co_return fail(ec::failed, "the server's answer to the WebSocket handshake does not match its key");
  auto socket = std::make_unique<websocket>(std::move(link), std::exchange(reply.body, {}));
  co_return websocket_reply{std::move(reply), std::move(socket)};
}

websocket::websocket(std::shared_ptr<connection> link, std::string received)
    : link_{std::move(link)}, inbox_{std::move(received)} {}

websocket::~websocket() = default;

awaitable<result<std::optional<websocket::piece>>> websocket::read() {
  for (;;) {
    ALOFT_CO_LET(next, next_piece());
    if (next || ended_)
      co_return std::move(next);
    ALOFT_CO_TRY(co_await receive());
  }
}

result<std::optional<websocket::piece>> websocket::next_piece() {
  while (frame_left_ == 0 && !ended_) {
    ALOFT_LET(started, start_frame());
    if (!started)
      return std::nullopt;
  }
  const auto bytes = unread().substr(0, std::min<std::uint64_t>(frame_left_, read_ahead_bytes));
  if (bytes.empty())
    return std::nullopt;
  inbox_used_ += bytes.size();
  frame_left_ -= bytes.size();
  return piece{std::string{bytes}, std::exchange(at_message_start_, false)};
}

/// Takes a data frame's header, or a whole control frame. False if it has not all come.
result<bool> websocket::start_frame() {
  const auto bytes = unread();
  if (bytes.size() < 2)
    return false;
  const auto byte = [&](size_t at) { return static_cast<std::uint8_t>(bytes[at]); };
  // With the reserved bits, which no extension of ours may set.
  const int kind = byte(0) & ~final_bit;
  const bool control = kind == goodbye || kind == ping || kind == pong;
  if ((kind > binary && !control) || (byte(1) & mask_bit) != 0 || (control && byte(1) > 125))
    return fail(ec::failed, "the server sent an invalid WebSocket frame");
  const size_t header_size = byte(1) < 126 ? 2 : byte(1) == 126 ? 4 : 10;
  if (bytes.size() < header_size + (control ? byte(1) : 0))
    return false;
  std::uint64_t length = header_size == 2 ? byte(1) : 0;
  for (size_t at = 2; at < header_size; ++at)
    length = length << 8 | byte(at);
  inbox_used_ += header_size;
  if (!control) {
    frame_left_ = length;
    at_message_start_ = at_message_start_ || kind != continuation;
    return true;
  }
  inbox_used_ += length;
  ended_ = kind == goodbye;
  if (kind == ping) {
    interjection_ = frame(pong, bytes.substr(header_size, length));
    // What the server sent before a connection broke is still worth reading.
    std::ignore = push();
  }
  return true;
}

awaitable<result<void>> websocket::receive() {
  // Swapping frees the buffer, so that an idle socket holds none.
  std::string{unread()}.swap(inbox_);
  inbox_used_ = 0;
  for (const size_t before = inbox_.size();;) {
    ALOFT_CO_LET(open, link_->receive(inbox_, read_ahead_bytes));
    if (!open)
      co_return fail(ec::unavailable, "the server dropped the WebSocket's connection");
    if (inbox_.size() > before) {
      co_await share_the_thread(inbox_.size());
      co_return result<void>{};
    }
    if (!co_await link_->wait_until(connection::readable, ping_after)) {
      interjection_ = frame(ping, {});
      ALOFT_CO_TRY(push());
    }
  }
}

awaitable<result<void>> websocket::write(std::string_view message) {
  ALOFT_CO_TRY(co_await flush());
  outbox_ = frame(binary, message);
  ALOFT_CO_TRY(co_await flush());
  co_await share_the_thread(message.size());
  co_return result<void>{};
}

/// Sends what it can without waiting. True if nothing is left.
result<bool> websocket::push() {
  for (;;) {
    if (outbox_sent_ == outbox_.size()) {
      std::exchange(interjection_, {}).swap(outbox_);
      outbox_sent_ = 0;
      if (outbox_.empty())
        return true;
    }
    ALOFT_LET(count, link_->send(std::string_view{outbox_}.substr(outbox_sent_)));
    if (count == 0)
      return false;
    outbox_sent_ += count;
  }
}

awaitable<result<void>> websocket::flush() {
  for (;;) {
    ALOFT_CO_LET(empty, push());
    if (empty)
      co_return result<void>{};
    co_await link_->wait_until(connection::writable, std::nullopt);
  }
}

/// A peer that is never behind would otherwise keep the I/O thread to itself.
awaitable<void> websocket::share_the_thread(size_t bytes_moved) {
  bytes_since_yield_ += bytes_moved;
  if (bytes_since_yield_ < bytes_per_turn)
    co_return;
  bytes_since_yield_ = 0;
  co_await sleep_for(0s);
}

void websocket::close(std::string_view last_message) {
  constexpr std::string_view normal_closure = "\x03\xe8";
  interjection_ = (last_message.empty() ? "" : frame(binary, last_message)) + frame(goodbye, normal_closure);
  std::ignore = push();
  link_->close();
  frame_left_ = 0;
  inbox_used_ = inbox_.size();
}

} // namespace aloft::io::http
