#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <netinet/in.h>
#include <string>
#include <sys/socket.h>
#include <thread>
#include <unistd.h>
#include <vector>

#include <fmt/core.h>
#include <openssl/ssl.h>

#include "core/base/encoding.hpp"
#include "core/base/ensure.hpp"
#include "core/base/text.hpp"
#include "io/event_loop.hpp"
#include "os/descriptor.hpp"

namespace aloft::testing {

struct seen_request {
  /// `GET /path?query`.
  std::string line;
  std::string head;
  std::string body;

  std::string header(const std::string& name) const {
    for (const auto text : split(head, '\n'))
      if (to_lower(text).starts_with(to_lower(name) + ":"))
        return std::string{trim(text.substr(name.size() + 1))};
    return {};
  }
};

/// The server's end of one connection. Its calls block.
class peer {
public:
  peer(int fd, SSL_CTX* tls) : fd_{fd}, tls_{tls ? SSL_new(tls) : nullptr, SSL_free} {
    if (tls_) {
      SSL_set_fd(tls_.get(), fd);
      SSL_set_accept_state(tls_.get());
    }
  }

  /// Fewer only at the end.
  std::string read(size_t count) {
    std::string bytes(count, '\0');
    size_t have = 0;
    while (have < count) {
      const auto got = tls_ ? SSL_read(tls_.get(), &bytes[have], static_cast<int>(count - have))
                            : ::read(fd_, &bytes[have], count - have);
      if (got <= 0)
        break;
      have += got;
    }
    bytes.resize(have);
    return bytes;
  }

  bool write(std::string_view bytes) {
    while (!bytes.empty()) {
      const auto sent = tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
                             : ::write(fd_, bytes.data(), bytes.size());
      if (sent <= 0)
        return false;
      bytes.remove_prefix(sent);
    }
    return true;
  }

  std::optional<seen_request> read_request() {
    seen_request request;
    while (!request.head.ends_with("\r\n\r\n")) {
      const auto byte = read(1);
      if (byte.empty())
        return std::nullopt;
      request.head += byte;
    }
    request.line = request.head.substr(0, request.head.find(" HTTP/"));
    request.body = read(parse_number<size_t>(request.header("Content-Length")).value_or(0));
    return request;
  }

  void reply(int status, std::string_view body, std::string_view headers = {}) {
    write(fmt::format("HTTP/1.1 {} Status\r\nContent-Length: {}\r\n{}\r\n{}", status, body.size(), headers,
                      body));
  }

  /// The body is what is written from here until hang_up().
  void begin_stream() { write("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"); }

  void hang_up() const { ::shutdown(fd_, SHUT_RDWR); }

  void wait_for_hang_up() {
    while (!read(1).empty()) {
    }
  }

  void accept_websocket(const seen_request& request, std::string_view headers = {}) {
    const auto salted = request.header("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
    std::string digest(SHA_DIGEST_LENGTH, '\0');
    EVP_Digest(salted.data(), salted.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
               EVP_sha1(), nullptr);
    write(fmt::format("HTTP/1.1 101 Switching Protocols\r\nSec-WebSocket-Accept: {}\r\n{}\r\n",
                      to_base64(digest), headers));
  }

  /// `first` holds the final bit and the opcode.
  static std::string frame(int first, std::string_view payload) {
    const size_t size = payload.size();
    std::string out{static_cast<char>(first), static_cast<char>(size < 126     ? size
                                                                : size < 65536 ? 126
                                                                               : 127)};
    for (int i = size < 126 ? 0 : size < 65536 ? 2 : 8; i-- > 0;)
      out += static_cast<char>(size >> (8 * i));
    return out.append(payload);
  }

  /// Its first byte and its payload; 0 at the end.
  std::pair<int, std::string> read_frame() {
    const auto head = read(2);
    if (head.size() < 2)
      return {};
    size_t size = head[1] & 127;
    if (size >= 126)
      for (const auto byte : read(std::exchange(size, 0) == 126 ? 2 : 8))
        size = size << 8 | static_cast<unsigned char>(byte);
    const auto mask = read(4);
    auto payload = read(size);
    for (size_t i = 0; i < payload.size(); ++i)
      payload[i] = static_cast<char>(payload[i] ^ mask[i % 4]);
    return {static_cast<unsigned char>(head[0]), payload};
  }

private:
  int fd_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_;
};

/// HTTP/1.1 on a free port of 127.0.0.1, with a thread for each connection.
class loopback_server {
public:
  using handler = std::function<void(peer&, const seen_request&)>;

  explicit loopback_server(handler handle, SSL_CTX* tls = nullptr) : handle_{std::move(handle)}, tls_{tls} {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    ensure(::bind(listener_.get(), generic, size) == 0 && ::listen(listener_.get(), 256) == 0 &&
               ::getsockname(listener_.get(), generic, &size) == 0,
           "a loopback port is free");
    port_ = ntohs(address.sin_port);
    acceptor_ = std::thread{[this] { accept_all(); }};
  }

  ~loopback_server() {
    ::shutdown(listener_.get(), SHUT_RDWR);
    acceptor_.join();
    for (const auto& socket : sockets_)
      ::shutdown(socket.get(), SHUT_RDWR);
    for (auto& thread : threads_)
      thread.join();
  }

  int port() const { return port_; }
  std::string url(std::string_view target = "") const {
    return fmt::format("{}://127.0.0.1:{}{}", tls_ ? "https" : "http", port_, target);
  }
  int connections() const { return connections_; }

private:
  void accept_all() {
    for (int fd = 0; (fd = ::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      ++connections_;
      sockets_.emplace_back(fd);
      threads_.emplace_back([this, fd] {
        peer client{fd, tls_};
        while (const auto request = client.read_request())
          handle_(client, *request);
        client.hang_up();
      });
    }
  }

  handler handle_;
  SSL_CTX* tls_;
  os::descriptor listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  int port_ = 0;
  std::atomic<int> connections_ = 0;
  std::vector<os::descriptor> sockets_;
  std::vector<std::thread> threads_;
  std::thread acceptor_;
};

template <class T>
awaitable<void> keep_and_stop(io::event_loop& loop, awaitable<T> work, std::optional<T>& outcome) {
  outcome.emplace(co_await std::move(work));
  loop.stop();
}

/// Runs the loop until `work` has ended.
template <class T>
T finish(io::event_loop& loop, awaitable<T> work) {
  std::optional<T> outcome;
  loop.spawn(keep_and_stop(loop, std::move(work), outcome));
  while (!outcome)
    loop.run();
  return std::move(*outcome);
}

} // namespace aloft::testing
