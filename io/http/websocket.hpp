#pragma once

#include <cstdint>

#include "io/http/client.hpp"

namespace aloft::io::http {

class connection;

/// The client's end of a WebSocket (RFC 6455). Used on the I/O thread, with at most one read and one write
/// under way; its owner keeps it alive until they have returned. It reads little ahead, and a write
/// returns only when the kernel has taken it, so each side sets the other's pace.
class websocket {
public:
  /// Some of a message. A message is never gathered whole, so its size does not matter.
  struct piece {
    /// Never empty, and at most 256 KiB.
    std::string bytes;
    bool starts_message = false;
  };

  /// `received` is what came after the handshake.
  websocket(std::shared_ptr<connection> link, std::string received);
  websocket(const websocket&) = delete;
  websocket& operator=(const websocket&) = delete;
  ~websocket();

  /// Nothing once the server has closed it. Pings are answered, and sent, only during a read.
  awaitable<result<std::optional<piece>>> read();

  /// Sends one binary message.
  awaitable<result<void>> write(std::string_view message);

  /// Ends any read or write under way. `last_message` goes out first, if that needs no waiting.
  void close(std::string_view last_message = {});

private:
  std::string_view unread() const { return std::string_view{inbox_}.substr(inbox_used_); }
  result<std::optional<piece>> next_piece();
  result<bool> start_frame();
  awaitable<result<void>> receive();
  result<bool> push();
  awaitable<result<void>> flush();
  awaitable<void> share_the_thread(size_t bytes_moved);

  std::shared_ptr<connection> link_;
  std::string inbox_;
  size_t inbox_used_ = 0;
  std::uint64_t frame_left_ = 0;
  bool at_message_start_ = false;
  bool ended_ = false;
  std::string outbox_;
  size_t outbox_sent_ = 0;
  /// Frames that go out as soon as the outbox is empty.
  std::string interjection_;
  size_t bytes_since_yield_ = 0;
};

struct websocket_reply {
  /// With its body, if the server refused.
  response reply;
  /// Null if the server refused.
  std::unique_ptr<websocket> socket;
};

/// Upgrades a GET of an `http` or `https` URL. Subprotocols are offered in `call.headers`.
awaitable<result<websocket_reply>> open_websocket(client& through, request call);

} // namespace aloft::io::http
