#include "core/api/endpoints.hpp"

#include <fmt/core.h>

namespace aloft::api {

std::string host_and_port(std::string_view host, int port) {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

std::vector<int> each_port(const std::vector<port_range>& ports) {
  std::vector<int> all;
  for (const auto& [first, last] : ports)
    for (int port = first; port <= last; ++port)
      all.push_back(port);
  return all;
}

std::vector<endpoint> endpoints_at(std::string_view host, const std::vector<port_range>& ports) {
  std::vector<endpoint> all;
  for (const int port : each_port(ports))
    all.push_back({port, host_and_port(host, port)});
  return all;
}

} // namespace aloft::api
