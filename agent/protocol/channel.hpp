#pragma once

#include "agent/protocol/frames.hpp"

/// What aloftctl and an agent say to each other on a channel: one terminal, command or connection.
/// docs/access.md shows the conversation.
namespace aloft::protocol::channel {

/// Raised with any change to the messages. `hello` never changes, so that a mismatch can be named.
constexpr std::uint32_t version = 1;
/// What a client asks for in its `Upgrade` header. It ends in the version.
constexpr std::string_view upgrade_name = "aloft-channel/1";

/// The client sends the first stream, and the agent the others.
using stream_id = std::uint8_t;
constexpr stream_id input = 0;
constexpr stream_id output = 1;
constexpr stream_id errors = 2;
constexpr size_t stream_count = 3;

/// How much of a stream may be sent before `taken` has acknowledged it. Since each end can hold that much,
/// it never stops reading the link, and so always learns that the other has gone.
constexpr size_t window_bytes = 1 << 20;

struct resize {
  std::uint16_t rows = 0;
  std::uint16_t columns = 0;

  bool operator==(const resize&) const = default;
};
ALOFT_FIELDS(resize, rows, columns)

struct terminal {
  /// The value of TERM.
  std::string type;
  resize size;

  bool operator==(const terminal&) const = default;
};
ALOFT_FIELDS(terminal, type, size)

/// The client begins with one of these three, and need not wait for an answer.
struct open_shell {
  std::optional<std::string> command;
  std::optional<channel::terminal> terminal;

  bool operator==(const open_shell&) const = default;
};
ALOFT_FIELDS(open_shell, command, terminal)

struct open_tunnel {
  /// On the node's loopback.
  std::uint16_t port = 0;

  bool operator==(const open_tunnel&) const = default;
};
ALOFT_FIELDS(open_tunnel, port)

struct open_sshd {
  std::string public_key;

  bool operator==(const open_sshd&) const = default;
};
ALOFT_FIELDS(open_sshd, public_key)

struct data {
  stream_id stream = 0;
  std::string bytes;

  bool operator==(const data&) const = default;
};
ALOFT_FIELDS(data, stream, bytes)

/// This many more of the stream's bytes have been passed on.
struct taken {
  stream_id stream = 0;
  std::uint32_t bytes = 0;

  bool operator==(const taken&) const = default;
};
ALOFT_FIELDS(taken, stream, bytes)

/// Follows the last of a stream. The others go on.
struct end {
  stream_id stream = 0;

  bool operator==(const end&) const = default;
};
ALOFT_FIELDS(end, stream)

/// Follows the last of all output; the client then hangs up.
struct exited {
  /// The program's, or 128 plus its signal. For a tunnel 0, or 1 if its connection was reset.
  std::uint8_t code = 0;

  bool operator==(const exited&) const = default;
};
ALOFT_FIELDS(exited, code)

/// In the place of `exited`, from the agent or from the daemon.
struct fault {
  std::string message;
  std::string hint;

  bool operator==(const fault&) const = default;
};
ALOFT_FIELDS(fault, message, hint)

/// A message's place in the list is its kind on the wire. `hello` is the agent's first, and only the daemon
/// sees it. The agent sends each `heartbeat` back.
using message = std::variant<hello, heartbeat, open_shell, open_tunnel, open_sshd, data, taken, end, resize,
                             exited, fault>;

} // namespace aloft::protocol::channel

namespace aloft::protocol {

template <>
inline constexpr size_t max_frame_bytes<channel::message> = 256 << 10;

std::string encode(const channel::message& message);

extern template class frame_reader<channel::message>;

} // namespace aloft::protocol
