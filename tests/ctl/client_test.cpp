#include "ctl/client.hpp"

#include <array>
#include <sys/socket.h>
#include <thread>

#include <catch2/catch.hpp>
#include <fmt/core.h>

#include "os/unix_socket.hpp"
#include "support/temporary_directory.hpp"

using namespace aloft;
using namespace aloft::ctl;

namespace {

struct parsed_reply {
  http::reply_parser parser;
  std::string body;
  result<void> outcome;
};

parsed_reply parse(std::string_view bytes, size_t step = 1000) {
  parsed_reply reply;
  for (size_t at = 0; at < bytes.size() && reply.outcome; at += step)
    reply.outcome = reply.parser.feed(bytes.substr(at, step), [&](std::string_view piece) {
      reply.body += piece;
      return result<void>{};
    });
  return reply;
}

std::string reply_with(int status, std::string_view body) {
  return fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", status,
                     body.size(), body);
}

/// A chunked reply that breaks off after `body`.
std::string cut_stream(std::string_view body) {
  return fmt::format("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{}\r\n", body.size(),
                     body);
}

/// Answers one request on each connection with the next of `replies`, and hangs up.
class scripted_daemon {
public:
  explicit scripted_daemon(std::vector<std::string> replies, std::string request_end = "\r\n\r\n")
      : listener_{os::listen_at(directory_ / "socket", 0600).value()},
        thread_{[this, replies, request_end] { serve(replies, request_end); }} {}
  ~scripted_daemon() { ::shutdown(listener_.get(), SHUT_RDWR); }

  client connect() const { return client{{directory_ / "socket"}, client::autostart::never}; }

  std::vector<std::string> requests() {
    ::shutdown(listener_.get(), SHUT_RDWR);
    thread_.join();
    return requests_;
  }

private:
  void serve(const std::vector<std::string>& replies, const std::string& request_end) {
    for (const auto& reply : replies) {
      const os::descriptor peer{::accept(listener_.get(), nullptr, nullptr)};
      auto& request = requests_.emplace_back();
      std::array<char, 4096> buffer;
      for (size_t count = 1; count > 0 && !request.ends_with(request_end);
           request.append(buffer.data(), count))
        count = os::read_some(peer.get(), buffer).value_or(0);
      if (!os::write_all(peer.get(), reply))
        return;
    }
  }

  testing::temporary_directory directory_;
  os::descriptor listener_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

} // namespace

TEST_CASE("a chunked reply decodes the same however it is divided") {
  const std::string bytes =
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n"
      "3;note\r\na\r\n\r\nA\r\n0123456789\r\n0\r\nTrailer: x\r\n\r\n";
  for (size_t step = 1; step <= bytes.size(); ++step) {
    const auto reply = parse(bytes, step);
    REQUIRE(reply.outcome);
    CHECK(reply.parser.is_complete());
    CHECK(reply.parser.status() == 200);
    CHECK(reply.body == "a\r\n0123456789");
  }
}

TEST_CASE("a reply ends by its length, its status or the end of the connection") {
  CHECK(parse("HTTP/1.1 204 No Content\r\n\r\n").parser.is_complete());
  CHECK(parse("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]").parser.keeps_alive());
  CHECK_FALSE(parse(reply_with(200, "[]")).parser.keeps_alive());

  auto open_ended = parse("HTTP/1.0 200 OK\r\n\r\nabc");
  CHECK(open_ended.parser.close());
  CHECK(open_ended.body == "abc");

  auto cut = parse("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nabc");
  CHECK(cut.parser.close().error().code == ec::outcome_unknown);
}

TEST_CASE("what is not HTTP is refused") {
  const std::string bytes = GENERATE(std::string{"SSH-2.0-OpenSSH\r\n"}, std::string(20'000, 'x'),
                                     std::string{"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n"},
                                     cut_stream("a") + "zz\r\n", cut_stream("a") + "1\r\nab\r\n");
  CHECK_FALSE(parse(bytes).outcome);
}

TEST_CASE("a request is resent unchanged after a cut and while the daemon is busy") {
  scripted_daemon daemon{{"", reply_with(503, R"({"code":"unavailable","message":"busy"})"),
                          reply_with(200, R"({"id":"abc","jobs":[7]})")},
                         "}"};
  CHECK(daemon.connect().submit({"abc"}, {.cluster = "train"}).value().jobs == std::vector<job_id>{7});
  const auto requests = daemon.requests();
  REQUIRE(requests.size() == 3);
  CHECK_THAT(requests[0], Catch::StartsWith("PUT /v1/requests/abc HTTP/1.1\r\n"));
  CHECK(requests[1] == requests[0]);
  CHECK(requests[2] == requests[0]);
}

TEST_CASE("a refusal is the daemon's own failure, and is not resent") {
  scripted_daemon daemon{{reply_with(404, R"({"code":"not_found","message":"no cluster","hint":"look"})")}};
  CHECK(daemon.connect().call({"GET", "/x"}).error() == failure{ec::not_found, "no cluster", "look"});
}

TEST_CASE("a stream goes on after a cut, without the half line and the keep-alives") {
  scripted_daemon daemon{{cut_stream("one\n\ntw"), cut_stream("two\nlast\n")}};
  std::vector<std::string> lines;
  CHECK(daemon.connect().stream([&] { return fmt::format("/lines?from={}", lines.size()); },
                                [&](std::string_view line) { return lines.emplace_back(line) == "last"; }));
  CHECK(lines == std::vector<std::string>{"one", "two", "last"});
  CHECK_THAT(daemon.requests().at(1), Catch::StartsWith("GET /lines?from=1 "));
}

TEST_CASE("an upload is sent in chunks, and an empty piece does not end it") {
  scripted_daemon daemon{{reply_with(204, "")}, "\r\n0\r\n\r\n"};
  const auto write = [](const http::sink& send) -> result<void> {
    ALOFT_TRY(send("0123456789"));
    ALOFT_TRY(send(""));
    return send("ab");
  };
  CHECK(daemon.connect().call({.method = "POST", .target = "/v1/uploads", .upload = write}));
  CHECK_THAT(daemon.requests().at(0), Catch::EndsWith("chunked\r\n\r\nc\r\n0123456789ab\r\n0\r\n\r\n"));
}

TEST_CASE("a daemon that was never there is not waited for") {
  const testing::temporary_directory directory;
  client daemon{{directory / "socket"}, client::autostart::always};
  CHECK(daemon.call({"GET", "/v1/daemon"}).error().code == ec::unavailable);
}
