#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>

#include "agent/protocol/frames.hpp"
#include "io/condition.hpp"
#include "link/handshake.hpp"
#include "link/node_links.hpp"

namespace aloft::link {

/// What all links share. Each keeps it alive, since a link may take a moment longer to go than its owner.
struct link_context {
  node_links::dependencies needs;
  /// Read when it is first needed, and kept: a newer file might speak a newer protocol.
  std::optional<agent_builds> builds;
  io::semaphore loading{1};
  std::map<account, io::semaphore> opening;
};

/// What the agent has said about one call.
struct call_state {
  /// The log that takes the call's output, and the offset that is due. Nothing for a call with no output.
  std::optional<step_id> log;
  std::uint64_t offset = 0;
  bool muted = false;
  /// It was muted while it ran, so its end says nothing of what the log lacks.
  bool was_cut_off = false;

  std::optional<std::vector<std::string>> lacking;
  bool started = false;
  /// For a cancel or an arming, an empty end.
  std::optional<result<step_end>> outcome;
  io::condition changed;
};

/// One link, from its opening until it fails or has been idle for long enough. It is never reopened.
class connection : public std::enable_shared_from_this<connection> {
public:
  /// Only the first link may install the agent on a node that has never had it.
  connection(std::shared_ptr<link_context> context, node_ref node, bool is_first_link);

  /// `on_closed` is told once, whatever the cause.
  void open(std::function<void()> on_closed);
  /// Fails the calls that have no outcome yet. Safe to repeat.
  void close(const failure& why);

  /// Keeps the link open and watched for as long as it lives.
  class call : public call_state {
  public:
    explicit call(std::shared_ptr<connection> link);
    call(const call&) = delete;
    call& operator=(const call&) = delete;
    ~call();

    protocol::call_id id() const { return id_; }
    connection& link() const { return *link_; }

  private:
    std::shared_ptr<connection> link_;
    protocol::call_id id_;
  };

  /// Returns once the agent has answered, before which nothing may be sent.
  awaitable<result<void>> ready();

  /// Queues a frame. If it cannot be sent, the link closes.
  void send(std::string frame);
  /// Returns when the queue is empty, which is what paces bulk data.
  awaitable<void> flush();

private:
  using clock = std::chrono::steady_clock;

  static awaitable<void> live(std::shared_ptr<connection> self);
  static awaitable<void> keep_watch(std::shared_ptr<connection> self);
  static awaitable<void> write_queue(std::shared_ptr<connection> self);

  awaitable<result<void>> connect();
  awaitable<result<void>> read_until_failure();
  awaitable<result<void>> store_output(const protocol::output& piece);
  result<void> note(protocol::to_daemon message);
  /// Closes the link or sends a heartbeat if one is due, and says when to look again.
  duration check_clocks();
  call_state* unfinished_call(protocol::call_id id);
  failure broken(std::string_view what) const;

  std::shared_ptr<link_context> context_;
  node_ref node_;
  bool is_first_link_;
  std::function<void()> on_closed_;
  std::shared_ptr<io::byte_stream> stream_;
  protocol::frame_reader<protocol::to_daemon> frames_;

  bool is_ready_ = false;
  std::optional<failure> closed_;
  io::condition state_changed_;

  std::map<protocol::call_id, call_state*> calls_;
  protocol::call_id last_call_ = 0;

  std::string queue_;
  bool is_writing_ = false;
  io::condition flushed_;

  duration linger_{};
  clock::time_point idle_since_ = clock::now();
  /// Since when the agent has owed a sign of life; nothing while it is we who are not reading.
  std::optional<clock::time_point> silent_since_;
  io::condition clocks_changed_;
};

} // namespace aloft::link
