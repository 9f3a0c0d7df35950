#include <sys/socket.h>

#include <fmt/core.h>

#include "agent/far_end.hpp"
#include "os/tcp_socket.hpp"

namespace aloft::agent {
namespace {

class tunnel final : public far_end {
public:
  tunnel(os::descriptor socket, channel::relay& link) : socket_{std::move(socket)}, link_{link} {
    os::begin_relaying(socket_);
    link.read_from(channel::output, socket_.get());
    link.write_to(channel::input, socket_.get(), [this] { ::shutdown(socket_.get(), SHUT_WR); });
  }

  ~tunnel() override {
    if (outcome() == result<std::uint8_t>{0})
      os::finish_relaying(socket_);
  }

  std::optional<result<std::uint8_t>> outcome() const override {
    if (link_.error_of(channel::output) != 0)
      return 1;
    if (!link_.is_over(channel::output) || !link_.is_over(channel::input))
      return std::nullopt;
    return link_.error_of(channel::input) != 0 ? 1 : 0;
  }

private:
  os::descriptor socket_;
  const channel::relay& link_;
};

result<os::descriptor> connect_to_loopback(std::uint16_t port) {
  auto socket = os::connect_to_port("127.0.0.1", port);
  if (socket || socket.error().code != ec::not_found)
    return socket;
  if (auto other = os::connect_to_port("::1", port))
    return other;
  return fail(ec::not_found, fmt::format("nothing listens on port {} of the node", port),
              "start the server there, on localhost or on all addresses");
}

} // namespace

result<std::unique_ptr<far_end>> open_far_end(const node& /*here*/, const channel::open_tunnel& order,
                                              channel::relay& link) {
  ALOFT_LET(socket, connect_to_loopback(order.port));
  return std::make_unique<tunnel>(std::move(socket), link);
}

} // namespace aloft::agent
