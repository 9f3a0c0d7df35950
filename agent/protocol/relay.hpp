#pragma once

#include <array>
#include <functional>

#include "agent/protocol/channel.hpp"
#include "core/base/time.hpp"

namespace aloft::protocol::channel {

/// One end of a channel: it moves streams between descriptors and the link, within their windows. It owns
/// no descriptor, and needs SIGPIPE to be ignored.
class relay {
public:
  /// Makes the link non-blocking. `received` is what has been read from it already.
  relay(int link_in, int link_out, std::string_view received = {});

  /// Sends what `source` yields as `stream`, and then its end.
  void read_from(stream_id stream, int source);
  /// Passes `stream` on to `sink`, and calls `on_end` after the last of it. The sink may be a blocking one
  /// that other programs share.
  void write_to(stream_id stream, int sink, std::function<void()> on_end = {});
  /// Ends the stream once its non-blocking source has nothing waiting, whoever still holds its other end.
  void wind_up(stream_id stream);
  /// Leaves the rest in its source, for whoever reads that next.
  void stop_reading(stream_id stream) { streams_.at(stream).source = -1; }

  void send(const message& news);
  /// Sends this end's last message, and lets go of all sources and sinks.
  void conclude(const message& last);

  struct turn {
    /// All that came, but for what concerns the streams.
    std::vector<message> messages;
    bool has_heard = false;
    /// Whether `watched` can be read.
    bool is_alerted = false;
  };
  /// Waits until something can be done, and does it. Fails if the other end breaks the protocol.
  result<turn> take_turn(int watched = -1, std::optional<duration> timeout = std::nullopt);

  bool is_open() const { return is_open_; }
  /// Whether the link is behind with what has been sent.
  bool is_congested() const { return outbox_.size() >= piece_bytes; }
  /// Whether a sink has still to take something that has come.
  bool has_backlog() const;
  /// Whether all of the stream has been sent or passed on, or its descriptor has failed.
  bool is_over(stream_id stream) const { return streams_.at(stream).is_over; }
  /// The errno with which the stream's descriptor failed, or 0.
  int error_of(stream_id stream) const { return streams_.at(stream).error; }

private:
  class byte_queue {
  public:
    void push(std::string_view bytes) { bytes_ += bytes; }
    void pop(size_t count);
    std::string_view front() const { return std::string_view{bytes_}.substr(popped_); }
    size_t size() const { return bytes_.size() - popped_; }

  private:
    std::string bytes_;
    size_t popped_ = 0;
  };

  struct stream_state {
    /// At most one of these is set.
    int source = -1;
    int sink = -1;
    bool is_over = false;
    int error = 0;

    size_t in_flight_bytes = 0;
    /// How much more may be read, once it is being wound up.
    std::optional<size_t> last_bytes;

    byte_queue backlog;
    size_t largest_write_bytes = SIZE_MAX;
    size_t unacknowledged_bytes = 0;
    bool has_ended = false;
    std::function<void()> on_end;
  };

  bool may_read(const stream_state& stream) const;
  void read_source(stream_id id);
  void write_sink(stream_state& stream, bool has_hung_up);
  void settle_sink(stream_id id);
  void read_link(turn& news);
  void write_link();
  result<void> take_frames(turn& news);
  result<stream_state*> find(stream_id id);
  result<void> accept(const data& piece);
  result<void> accept(const taken& receipt);
  result<void> accept(const end& mark);

  int link_in_;
  int link_out_;
  bool is_open_ = true;
  bool has_unread_frames_;
  frame_reader<message> frames_;
  byte_queue outbox_;
  std::array<stream_state, stream_count> streams_;
  std::string buffer_ = std::string(piece_bytes, '\0');
};

} // namespace aloft::protocol::channel
