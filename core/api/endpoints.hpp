#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/task/resources.hpp"

namespace aloft::api {

/// How one of a cluster's open ports is reached.
struct endpoint {
  int port = 0;
  /// `HOST:PORT`, or a URL. Nothing while there is none yet, and `reason` says why.
  std::optional<std::string> address;
  std::optional<std::string> reason;
};
ALOFT_FIELDS(endpoint, port, address, reason)

/// `HOST:PORT`, with brackets around an IPv6 address.
std::string host_and_port(std::string_view host, int port);

std::vector<int> each_port(const std::vector<port_range>& ports);

/// Each port, at one host.
std::vector<endpoint> endpoints_at(std::string_view host, const std::vector<port_range>& ports);

} // namespace aloft::api
