#pragma once

#include <cstdint>
#include <string>

#include "os/descriptor.hpp"

/// TCP for tunnels. Addresses are IPv4 or IPv6 numbers, so nothing is looked up, and no socket blocks.
namespace aloft::os {

/// `127.0.0.1:80`, or `[::1]:80`.
std::string host_and_port(const std::string& address, std::uint16_t port);

struct tcp_listener {
  descriptor socket;
  std::uint16_t port = 0;
};
/// Port 0 is any free one. Fails with `conflict` if the port is taken, `not_found` if this machine has no
/// such address, and `invalid` if it is no address at all.
result<tcp_listener> listen_on(const std::string& address, std::uint16_t port);

/// Fails with `not_found` if nobody listens there.
result<descriptor> connect_to_port(const std::string& address, std::uint16_t port);

/// Sends small pieces at once, and has the connection reset when it is closed or its process is killed, so
/// that the peer cannot take a part for the whole.
void begin_relaying(const descriptor& socket);
/// Lets it be closed in good order after all.
void finish_relaying(const descriptor& socket);
/// Waits while the peer is taking the last that was written, which a reset would discard.
void await_delivery(const descriptor& socket);

} // namespace aloft::os
