#include <array>
#include <csignal>
#include <fcntl.h>
#include <pty.h>
#include <sys/socket.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <rapidcheck.h>

#include "agent/protocol/relay.hpp"
#include "os/descriptor.hpp"

using namespace aloft;
using namespace aloft::protocol;
using namespace aloft::protocol::channel;
using namespace std::string_literals;

namespace {

/// Two connected sockets that never block: one for a relay, and one for the test.
struct socket_pair {
  socket_pair() {
    std::signal(SIGPIPE, SIG_IGN);
    std::array<int, 2> ends{};
    ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
    inner = os::descriptor{ends[0]};
    outer = os::descriptor{ends[1]};
  }

  size_t put(std::string_view bytes) const {
    return std::max<ssize_t>(0, ::write(outer.get(), bytes.data(), bytes.size()));
  }

  std::string take(size_t most = window_bytes) const {
    std::string bytes(most, '\0');
    bytes.resize(os::read_some(outer.get(), bytes).value_or(0));
    return bytes;
  }

  os::descriptor inner;
  os::descriptor outer;
};

/// A client's relay and an agent's, with the input stream between them.
struct both_ends {
  both_ends() {
    client.read_from(input, source.inner.get());
    agent.write_to(input, sink.inner.get(), [this] { ++ends_seen; });
  }

  void turn() {
    client.take_turn(-1, -1s).value();
    const auto news = agent.take_turn(-1, -1s).value();
    heard.insert(heard.end(), news.messages.begin(), news.messages.end());
  }

  /// Writes to the source until nothing moves any more, and returns how much that was.
  size_t flood() {
    const std::string piece(piece_bytes, 'x');
    size_t total = 0;
    for (int idle_turns = 0; idle_turns < 50 && total < 10 * window_bytes; turn()) {
      const auto count = source.put(piece);
      total += count;
      idle_turns = count > 0 ? 0 : idle_turns + 1;
    }
    return total;
  }

  socket_pair link;
  socket_pair source;
  socket_pair sink;
  relay client{link.outer.get(), link.outer.get()};
  relay agent{link.inner.get(), link.inner.get()};
  std::vector<message> heard;
  int ends_seen = 0;
};

std::string refusal_of(const std::vector<message>& messages) {
  std::string bytes;
  for (const auto& each : messages)
    bytes += encode(each);
  const socket_pair link;
  const auto news = relay{link.inner.get(), link.inner.get(), bytes}.take_turn();
  return news ? "" : news.error().message;
}

} // namespace

TEST_CASE("a channel's messages survive every way of cutting them") {
  CHECK(rc::check([](const std::string& text, std::uint16_t number, std::uint8_t small) {
    const std::vector<message> sent{hello{number, text},
                                    heartbeat{},
                                    open_shell{},
                                    open_shell{text, terminal{text, {number, small}}},
                                    open_tunnel{number},
                                    open_sshd{text},
                                    channel::data{small, text},
                                    taken{small, number},
                                    channel::end{small},
                                    resize{small, number},
                                    exited{small},
                                    fault{text, text}};
    std::string bytes;
    for (const auto& each : sent)
      bytes += encode(each);
    frame_reader<message> frames;
    std::vector<message> received;
    for (size_t at = 0, size = 0; at < bytes.size(); at += size) {
      size = *rc::gen::inRange<size_t>(1, 40);
      frames.append(std::string_view{bytes}.substr(at, size));
      while (auto next = frames.next().value())
        received.push_back(*next);
    }
    RC_ASSERT(received == sent);
  }));
}

TEST_CASE("a channel's version can be read by every other") {
  CHECK(encode(message{hello{1, "ab"}}) == encode(to_daemon{hello{1, "ab"}}));
  CHECK(upgrade_name.ends_with('/' + std::to_string(channel::version)));
}

TEST_CASE("a stream arrives whole and then ends, at any pace of its writer and its reader") {
  CHECK(rc::check([](unsigned seed) {
    std::string sent(*rc::gen::resize(100, rc::gen::inRange<size_t>(0, 3 * window_bytes)), '\0');
    for (size_t at = 0; at < sent.size(); at += 97)
      sent[at] = static_cast<char>(seed + at);
    const auto write_bytes = *rc::gen::element<size_t>(5000, 70'000, window_bytes);
    const auto read_bytes = *rc::gen::element<size_t>(5000, 70'000, 200'000);
    both_ends ends;
    std::string received;
    size_t written = 0;
    for (int turns = 0; (ends.ends_seen == 0 || received.size() < sent.size()) && turns < 10'000; ++turns) {
      written += ends.source.put(std::string_view{sent}.substr(written, write_bytes));
      if (written == sent.size())
        ends.source.outer = {};
      ends.turn();
      received += ends.sink.take(read_bytes);
    }
    ends.turn();
    const bool is_whole = received == sent;
    RC_ASSERT(is_whole);
    RC_ASSERT(ends.ends_seen == 1);
  }));
}

TEST_CASE("a sink that takes nothing stops its source, but not the other messages or the link's end") {
  both_ends ends;
  const bool is_closed = GENERATE(false, true);
  if (is_closed)
    ends.sink.outer = {};
  const auto accepted_bytes = ends.flood();
  CHECK(accepted_bytes >= window_bytes);
  CHECK(accepted_bytes < 10 * window_bytes);
  CHECK(ends.agent.error_of(input) == (is_closed ? EPIPE : 0));

  ends.client.send(resize{1, 2});
  ends.turn();
  CHECK(ends.heard == std::vector<message>{resize{1, 2}});
  ::shutdown(ends.link.outer.get(), SHUT_RDWR);
  ends.turn();
  CHECK(!ends.agent.is_open());
}

TEST_CASE("a blocking sink that is full does not block the relay") {
  std::array<int, 2> pipe{};
  REQUIRE(::pipe(pipe.data()) == 0);
  const os::descriptor reader{pipe[0]};
  const os::descriptor writer{pipe[1]};
  both_ends ends;
  ends.agent.write_to(input, writer.get());
  ends.flood();
  CHECK(ends.agent.has_backlog());
  CHECK((::fcntl(writer.get(), F_GETFL) & O_NONBLOCK) == 0);
}

TEST_CASE("a full terminal that nobody holds is given up, since poll would never wait for it") {
  termios raw{};
  ::cfmakeraw(&raw);
  std::array<int, 2> terminal{};
  REQUIRE(::openpty(terminal.data(), terminal.data() + 1, nullptr, &raw, nullptr) == 0);
  const os::descriptor master{terminal[0]};
  os::descriptor slave{terminal[1]};
  ::fcntl(master.get(), F_SETFL, O_NONBLOCK);
  both_ends ends;
  ends.agent.write_to(input, master.get());
  ends.flood();
  CHECK(ends.agent.has_backlog());
  slave = {};
  ends.flood();
  CHECK(!ends.agent.has_backlog());
}

TEST_CASE("a stream that is wound up ends after what was waiting") {
  both_ends ends;
  ends.source.put("last words");
  ends.client.wind_up(input);
  for (int turns = 0; turns < 4; ++turns)
    ends.turn();
  CHECK(ends.sink.take() == "last words");
  CHECK(ends.ends_seen == 1);
}

TEST_CASE("an end that breaks the rules of the streams is refused") {
  const channel::data piece{input, std::string(piece_bytes, 'x')};
  CHECK(refusal_of(std::vector<message>(window_bytes / piece_bytes, piece)).empty());
  CHECK(refusal_of(std::vector<message>(window_bytes / piece_bytes + 1, piece)) ==
        "stream 0 has overrun its window");
  CHECK(refusal_of({channel::end{input}, piece}) == "stream 0 goes on after its end");
  CHECK(refusal_of({taken{channel::output, 1}}) == "more of stream 1 was taken than was sent");
  CHECK(refusal_of({channel::end{3}}) == "a message names the unknown stream 3");
  CHECK(refusal_of({channel::data{input, std::string(window_bytes, 'x')}}).ends_with("is too large"));
}
