#include "ctl/channel.hpp"

#include <array>
#include <csignal>
#include <sys/socket.h>

#include <catch2/catch.hpp>

#include "ctl/port_forward.hpp"

using namespace aloft;
using namespace aloft::ctl;

namespace {

std::array<os::descriptor, 2> socket_pair() {
  std::signal(SIGPIPE, SIG_IGN);
  std::array<int, 2> ends{};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  return {os::descriptor{ends[0]}, os::descriptor{ends[1]}};
}

} // namespace

TEST_CASE("ports are named as kubectl names them") {
  CHECK(parse_port_mapping("80") == port_mapping{80, 80});
  CHECK(parse_port_mapping("8080:80") == port_mapping{8080, 80});
  CHECK(parse_port_mapping(":65535") == port_mapping{0, 65535});
  CHECK(parse_port_mapping("0:80") == port_mapping{0, 80});
  for (const auto* text : {"", ":", "0", "80:", "80:0", "65536", "-1", "http", "1:2:3", "1-2", " 80"})
    CHECK(!parse_port_mapping(text));
}

TEST_CASE("what follows a granted upgrade is handed on, however it is divided") {
  const std::string_view bytes = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: x\r\n\r\nfirst\r\n\r\n";
  const auto cut = GENERATE_COPY(range<size_t>(0, bytes.size()));
  http::reply_parser reply;
  std::string rest;
  for (const auto part : {bytes.substr(0, cut), bytes.substr(cut)})
    REQUIRE(reply.feed(part, [&](std::string_view piece) {
      rest += piece;
      return result<void>{};
    }));
  CHECK(reply.has_switched());
  CHECK(rest == "first\r\n\r\n");
}

TEST_CASE("an idle channel sends heartbeats, and gives up on a node that never answers") {
  const auto [near, far] = socket_pair();
  channel::relay link{near.get(), near.get()};
  const auto code = converse(link, {.heartbeat_interval = 1ms});
  REQUIRE(!code);
  CHECK(code.error().message.starts_with("the node has not answered"));
  CHECK(channel::relay{far.get(), far.get()}.take_turn().value().messages ==
        std::vector<channel::message>(6, protocol::heartbeat{}));
}

TEST_CASE("a node that answers is waited for") {
  const auto [near, far] = socket_pair();
  const auto [watched, ever_readable] = socket_pair();
  REQUIRE(os::write_all(ever_readable.get(), "x"));
  channel::relay link{near.get(), near.get()};
  channel::relay agent{far.get(), far.get()};
  int beats = 0;
  const auto answer = [&] {
    const auto news = agent.take_turn(-1, 0s).value();
    for (const auto& beat : news.messages)
      agent.send(++beats < 20 ? beat : channel::exited{7});
  };
  CHECK(converse(link, {watched.get(), answer, 1ms}) == 7);
}

TEST_CASE("output that came before a fault, or before the daemon was lost, is not dropped") {
  const bool has_fault = GENERATE(false, true);
  auto [near, far] = socket_pair();
  const auto [sink, reader] = socket_pair();
  auto received = protocol::encode(channel::message{channel::data{channel::output, "so far"}});
  if (has_fault)
    received += protocol::encode(channel::message{channel::fault{"why", "what to do"}});
  far = {};
  channel::relay link{near.get(), near.get(), received};
  link.write_to(channel::output, sink.get());
  const auto code = converse(link);
  REQUIRE(!code);
  CHECK(code.error().message == (has_fault ? "why" : "lost the connection to the daemon"));
  std::string output(100, '\0');
  output.resize(os::read_some(reader.get(), output).value());
  CHECK(output == "so far");
}
