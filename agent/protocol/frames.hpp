#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/protocol/messages.hpp"
#include "core/base/failure.hpp"

/// A frame is the size of its body in four bytes, then the body: the message's kind in one byte, and its
/// fields in order. Numbers are little-endian. A text or list starts with its length in four bytes, and
/// an optional value with one byte that says whether it is there.
namespace aloft::protocol {

/// The limit on a whole frame.
template <class Message>
constexpr size_t max_frame_bytes = size_t{std::is_same_v<Message, to_agent> ? 32 : 3} << 20;

std::string encode(const to_agent& message);
std::string encode(const to_daemon& message);

/// Takes a stream of frames in pieces of any size, from a peer that it does not trust. It holds no memory
/// between frames.
template <class Message>
class frame_reader {
public:
  void append(std::string_view bytes) { buffer_ += bytes; }

  /// Nothing until a frame is whole. Fails with `invalid`, and then for good.
  result<std::optional<Message>> next();

private:
  std::string buffer_;
  size_t taken_ = 0;
};

extern template class frame_reader<to_agent>;
extern template class frame_reader<to_daemon>;

} // namespace aloft::protocol
