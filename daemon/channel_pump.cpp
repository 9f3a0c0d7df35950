#include "daemon/channel_pump.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "link/handshake.hpp"

namespace aloft::daemon {

namespace channel = protocol::channel;

failure channel_pump::broken(std::string_view what) const {
  // Not `unavailable`, which would have the client try again and again.
  return closed_.value_or(failure{ec::failed, link::link_failure(*agent_, node_, what).message});
}

void channel_pump::close(failure why) {
  if (closed_)
    return;
  closed_ = std::move(why);
  agent_->close();
}

awaitable<result<void>> channel_pump::read_frames() {
  const auto bytes = co_await agent_->read();
  if (!bytes || bytes->empty())
    co_return fail(broken(bytes ? "it was closed" : bytes.error().message));
  frames_.append(*bytes);
  co_return result<void>{};
}

awaitable<result<void>> channel_pump::await_greeting() {
  auto first = frames_.next();
  for (; first && !*first; first = frames_.next())
    ALOFT_CO_TRY(co_await read_frames());
  const auto* greeting = first ? std::get_if<protocol::hello>(&**first) : nullptr;
  if (greeting == nullptr)
    co_return fail(broken("the agent did not introduce itself"));
  if (greeting->version != channel::version)
    co_return fail(ec::unsupported,
                   fmt::format("the agent on {} speaks version {} on channels, and this daemon version {}",
                               quote(node_), greeting->version, channel::version),
                   "install aloftd and aloft-agent from the same release, and restart the daemon");
  if (greeting->node != node_)
    co_return fail(ec::conflict, fmt::format("the link to {} reached {} instead", quote(node_),
                                             quote(greeting->node.substr(0, 100))));
  is_greeted_ = true;
  co_return result<void>{};
}

awaitable<void> channel_pump::carry_to_agent(std::shared_ptr<channel_pump> self,
                                             std::shared_ptr<io::byte_stream> client) {
  while (true) {
    const auto bytes = co_await client->read();
    if (!bytes || bytes->empty())
      co_return self->close({ec::failed, "the client has gone"});
    // The other direction then finds the link's end, after the agent's last words.
    if (!co_await self->agent_->write(*bytes))
      co_return;
  }
}

awaitable<result<void>> channel_pump::pass_on_frames(io::byte_stream& client) {
  std::string whole;
  auto next = frames_.next();
  for (; next && *next; next = frames_.next())
    whole += protocol::encode(**next);
  ALOFT_CO_TRY(co_await client.write(whole));
  if (!next)
    co_return fail(broken(next.error().message));
  co_return result<void>{};
}

awaitable<failure> channel_pump::carry_to_client(io::byte_stream& client) {
  result<void> going;
  while (going) {
    going = co_await pass_on_frames(client);
    if (going)
      going = co_await read_frames();
  }
  close(going.error());
  co_return *closed_;
}

} // namespace aloft::daemon
