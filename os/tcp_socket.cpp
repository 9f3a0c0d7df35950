#include "os/tcp_socket.hpp"

#include <arpa/inet.h>
#include <cerrno>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::os {
namespace {

constexpr int patience_ms = 30'000;

union socket_address {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

result<socket_address> parse_address(const std::string& address, std::uint16_t port) {
  if (sockaddr_in v4{AF_INET, htons(port)}; ::inet_pton(AF_INET, address.c_str(), &v4.sin_addr) == 1)
    return socket_address{.v4 = v4};
  if (sockaddr_in6 v6{AF_INET6, htons(port)}; ::inet_pton(AF_INET6, address.c_str(), &v6.sin6_addr) == 1)
    return socket_address{.v6 = v6};
  return fail(ec::invalid, fmt::format("{} is not an IP address", quote(address)));
}

descriptor socket_for(const socket_address& where) {
  return descriptor{::socket(where.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

template <class Value>
bool set_option(const descriptor& socket, int level, int name, const Value& value) {
  return ::setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

std::unexpected<failure> refusal(int error, std::string_view verb, const std::string& address,
                                 std::uint16_t port) {
  const auto action = fmt::format("{} {}", verb, host_and_port(address, port));
  errno = error;
  auto why = fail_with_errno(action);
  if (error == EADDRINUSE)
    why.error().code = ec::conflict;
  else if (error == ECONNREFUSED || error == EADDRNOTAVAIL || error == EAFNOSUPPORT)
    why.error().code = ec::not_found;
  return why;
}

/// The errno of a connect that is under way, or 0.
int await_connection(const descriptor& socket) {
  pollfd connected{socket.get(), POLLOUT};
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (::poll(&connected, 1, patience_ms) > 0)
    ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

} // namespace

std::string host_and_port(const std::string& address, std::uint16_t port) {
  return address.contains(':') ? fmt::format("[{}]:{}", address, port) : fmt::format("{}:{}", address, port);
}

result<tcp_listener> listen_on(const std::string& address, std::uint16_t port) {
  ALOFT_LET(where, parse_address(address, port));
  auto socket = socket_for(where);
  socklen_t size = sizeof where;
  if (!socket || !set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1) ||
      ::bind(socket.get(), &where.any, size) != 0 || ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::getsockname(socket.get(), &where.any, &size) != 0)
    return refusal(errno, "listen on", address, port);
  return tcp_listener{std::move(socket),
                      ntohs(where.any.sa_family == AF_INET ? where.v4.sin_port : where.v6.sin6_port)};
}

result<descriptor> connect_to_port(const std::string& address, std::uint16_t port) {
  ALOFT_LET(where, parse_address(address, port));
  auto socket = socket_for(where);
  int error = socket && ::connect(socket.get(), &where.any, sizeof where) == 0 ? 0 : errno;
  if (error == EINPROGRESS)
    error = await_connection(socket);
  if (error != 0)
    return refusal(error, "connect to", address, port);
  return socket;
}

void begin_relaying(const descriptor& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
}

void finish_relaying(const descriptor& socket) {
  set_option(socket, SOL_SOCKET, SO_LINGER, linger{});
}

void await_delivery(const descriptor& socket) {
  constexpr int pause_ms = 10;
  int unsent = 0;
  for (int before = 0, stalled_ms = 0; stalled_ms < patience_ms; before = unsent) {
    pollfd broken{socket.get(), 0};
    if (::ioctl(socket.get(), SIOCOUTQ, &unsent) != 0 || unsent == 0 || ::poll(&broken, 1, pause_ms) != 0)
      return;
    stalled_ms = unsent == before ? stalled_ms + pause_ms : 0;
  }
}

} // namespace aloft::os
