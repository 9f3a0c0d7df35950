#include "agent/protocol/relay.hpp"

#include <algorithm>
#include <cerrno>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <fmt/core.h>

#include "os/descriptor.hpp"

namespace aloft::protocol::channel {
namespace {

/// More than a terminal holds, so only a process that keeps on printing is cut off.
constexpr size_t wind_up_bytes = 256 << 10;

bool is_passing(int error) {
  return error == EAGAIN || error == EINTR;
}

bool is_file(int descriptor) {
  struct stat status{};
  return ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

/// Making a shared descriptor non-blocking would change it for the others too. But once poll has reported
/// room, a write of PIPE_BUF does not block.
size_t largest_write_to(int sink) {
  return is_file(sink) || (::fcntl(sink, F_GETFL) & O_NONBLOCK) != 0 ? SIZE_MAX : PIPE_BUF;
}

} // namespace

void relay::byte_queue::pop(size_t count) {
  popped_ += count;
  if (popped_ >= size())
    bytes_.erase(0, std::exchange(popped_, 0));
}

relay::relay(int link_in, int link_out, std::string_view received)
    : link_in_{link_in}, link_out_{link_out}, has_unread_frames_{!received.empty()} {
  for (const int link : {link_in, link_out})
    ::fcntl(link, F_SETFL, ::fcntl(link, F_GETFL) | O_NONBLOCK);
  frames_.append(received);
}

void relay::read_from(stream_id stream, int source) {
  streams_.at(stream).source = source;
}

void relay::write_to(stream_id stream, int sink, std::function<void()> on_end) {
  auto& state = streams_.at(stream);
  state.sink = sink;
  state.largest_write_bytes = largest_write_to(sink);
  state.on_end = std::move(on_end);
  settle_sink(stream);
}

void relay::wind_up(stream_id stream) {
  streams_.at(stream).last_bytes = wind_up_bytes;
}

void relay::send(const message& news) {
  if (link_out_ >= 0)
    outbox_.push(encode(news));
}

void relay::conclude(const message& last) {
  send(last);
  for (auto& stream : streams_)
    stream.is_over = true;
}

bool relay::has_backlog() const {
  return std::ranges::any_of(streams_, [](const stream_state& stream) {
    return stream.sink >= 0 && !stream.is_over && stream.backlog.size() > 0;
  });
}

bool relay::may_read(const stream_state& stream) const {
  return stream.source >= 0 && !stream.is_over && stream.in_flight_bytes < window_bytes && !is_congested();
}

result<relay::turn> relay::take_turn(int watched, std::optional<duration> timeout) {
  bool has_work = std::exchange(has_unread_frames_, false);
  std::array<pollfd, stream_count + 3> events{};
  for (stream_id id = 0; id < stream_count; ++id) {
    const auto& stream = streams_[id];
    if (may_read(stream)) {
      events[id] = {stream.source, POLLIN};
      has_work = has_work || stream.last_bytes;
    } else {
      events[id] = {!stream.is_over && stream.backlog.size() > 0 ? stream.sink : -1, POLLOUT};
    }
  }
  const auto& incoming = events[stream_count] = {is_open_ ? link_in_ : -1, POLLIN};
  events[stream_count + 1] = {outbox_.size() > 0 ? link_out_ : -1, POLLOUT};
  const auto& alert = events[stream_count + 2] = {watched, POLLIN};
  const auto timeout_ms = has_work ? 0 : timeout ? std::max<std::int64_t>(*timeout / 1ms + 1, 0) : -1;
  if (::poll(events.data(), events.size(), static_cast<int>(timeout_ms)) < 0 && errno != EINTR)
    return os::fail_with_errno("wait for events");

  turn news{.is_alerted = alert.revents != 0};
  for (stream_id id = 0; id < stream_count; ++id) {
    auto& stream = streams_[id];
    if (events[id].events == POLLIN && (events[id].revents != 0 || stream.last_bytes))
      read_source(id);
    else if (events[id].revents != 0)
      write_sink(stream, (events[id].revents & POLLHUP) != 0);
  }
  if (incoming.revents != 0)
    read_link(news);
  ALOFT_TRY(take_frames(news));
  for (stream_id id = 0; id < stream_count; ++id)
    settle_sink(id);
  write_link();
  return news;
}

void relay::read_source(stream_id id) {
  auto& stream = streams_[id];
  const auto room =
      std::min({buffer_.size(), window_bytes - stream.in_flight_bytes, stream.last_bytes.value_or(SIZE_MAX)});
  const auto count = ::read(stream.source, buffer_.data(), room);
  const int error = count < 0 ? errno : 0;
  if (count > 0) {
    stream.in_flight_bytes += count;
    if (stream.last_bytes)
      *stream.last_bytes -= count;
    return send(data{id, buffer_.substr(0, count)});
  }
  if (error == EINTR || (error == EAGAIN && !stream.last_bytes))
    return;
  stream.is_over = true;
  // A terminal ends in EIO, and the input that nohup gives a program cannot be read at all.
  if (error == 0 || error == EAGAIN || error == EBADF || (error == EIO && !is_file(stream.source)))
    send(end{id});
  else
    stream.error = error;
}

void relay::write_sink(stream_state& stream, bool has_hung_up) {
  const auto bytes = stream.backlog.front().substr(0, stream.largest_write_bytes);
  if (const auto count = ::write(stream.sink, bytes.data(), bytes.size()); count >= 0) {
    stream.backlog.pop(count);
    stream.unacknowledged_bytes += count;
  } else if (!is_passing(errno) || has_hung_up) {
    // A full terminal that nobody holds says "try again" for ever, and poll never waits for it.
    // Nothing more is acknowledged, so the other end soon stops reading its source.
    stream.error = errno;
    stream.is_over = true;
  }
}

void relay::settle_sink(stream_id id) {
  auto& stream = streams_[id];
  if (stream.sink < 0 || stream.is_over)
    return;
  if (stream.has_ended && stream.backlog.size() == 0) {
    stream.is_over = true;
    if (stream.on_end)
      stream.on_end();
  } else if (stream.unacknowledged_bytes >= piece_bytes && outbox_.size() < window_bytes) {
    send(taken{id, static_cast<std::uint32_t>(std::exchange(stream.unacknowledged_bytes, 0))});
  }
}

void relay::read_link(turn& news) {
  const auto count = ::read(link_in_, buffer_.data(), buffer_.size());
  news.has_heard = count > 0;
  if (count > 0)
    frames_.append({buffer_.data(), static_cast<size_t>(count)});
  else if (count == 0 || !is_passing(errno))
    is_open_ = false;
}

void relay::write_link() {
  if (outbox_.size() == 0)
    return;
  if (const auto count = ::write(link_out_, outbox_.front().data(), outbox_.size()); count >= 0) {
    outbox_.pop(count);
  } else if (!is_passing(errno)) {
    // What the other end said before it left is still to be read, and its end comes after that.
    link_out_ = -1;
    outbox_ = {};
  }
}

result<void> relay::take_frames(turn& news) {
  while (true) {
    ALOFT_LET(next, frames_.next());
    if (!next)
      return {};
    if (const auto* piece = std::get_if<data>(&*next))
      ALOFT_TRY(accept(*piece));
    else if (const auto* receipt = std::get_if<taken>(&*next))
      ALOFT_TRY(accept(*receipt));
    else if (const auto* mark = std::get_if<end>(&*next))
      ALOFT_TRY(accept(*mark));
    else
      news.messages.push_back(std::move(*next));
  }
}

result<relay::stream_state*> relay::find(stream_id id) {
  if (id >= stream_count)
    return fail(ec::invalid, fmt::format("a message names the unknown stream {}", id));
  return &streams_[id];
}

result<void> relay::accept(const data& piece) {
  ALOFT_LET(stream, find(piece.stream));
  if (stream->has_ended)
    return fail(ec::invalid, fmt::format("stream {} goes on after its end", piece.stream));
  if (stream->backlog.size() + stream->unacknowledged_bytes + piece.bytes.size() > window_bytes)
    return fail(ec::invalid, fmt::format("stream {} has overrun its window", piece.stream));
  stream->backlog.push(piece.bytes);
  return {};
}

result<void> relay::accept(const taken& receipt) {
  ALOFT_LET(stream, find(receipt.stream));
  if (receipt.bytes > stream->in_flight_bytes)
    return fail(ec::invalid, fmt::format("more of stream {} was taken than was sent", receipt.stream));
  stream->in_flight_bytes -= receipt.bytes;
  return {};
}

result<void> relay::accept(const end& mark) {
  ALOFT_LET(stream, find(mark.stream));
  stream->has_ended = true;
  return {};
}

} // namespace aloft::protocol::channel
