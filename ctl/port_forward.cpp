#include "ctl/port_forward.hpp"

#include <algorithm>
#include <csignal>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/channel.hpp"
#include "ctl/console.hpp"
#include "os/tcp_socket.hpp"

namespace aloft::ctl {
namespace {

using std::chrono::steady_clock;

/// Further ones wait to be accepted.
constexpr size_t most_connections = 256;
constexpr auto look_interval = 1s;
constexpr std::string_view loopback = "localhost";

struct entrance {
  std::string address;
  port_mapping ports;
  std::vector<os::descriptor> listeners;
};

/// Browsers try either loopback for `localhost`, so both must lead to the node.
result<entrance> open_on_loopback(port_mapping ports) {
  constexpr int most_tries = 10;
  for (int tries = 1;; ++tries) {
    ALOFT_LET(v4, os::listen_on("127.0.0.1", ports.local));
    auto v6 = os::listen_on("::1", v4.port);
    entrance opened{"127.0.0.1", {v4.port, ports.remote}};
    opened.listeners.push_back(std::move(v4.socket));
    if (v6)
      opened.listeners.push_back(std::move(v6->socket));
    if (v6 || v6.error().code != ec::conflict)
      return opened;
    if (ports.local != 0 || tries == most_tries)
      return fail(v6.error());
  }
}

result<entrance> open_on(const std::string& address, port_mapping ports) {
  if (address == loopback)
    return open_on_loopback(ports);
  ALOFT_LET(listener, os::listen_on(address, ports.local));
  entrance opened{address, {listener.port, ports.remote}};
  opened.listeners.push_back(std::move(listener.socket));
  return opened;
}

result<std::vector<entrance>> open_entrances(const std::string& address,
                                             const std::vector<port_mapping>& mappings) {
  std::vector<entrance> entrances;
  for (const auto& ports : mappings) {
    auto opened = open_on(address, ports);
    if (opened) {
      entrances.push_back(std::move(*opened));
      continue;
    }
    auto& why = opened.error();
    why.hint = why.code == ec::invalid || why.code == ec::not_found
                   ? "--address takes localhost, or one of this machine's addresses"
                   : fmt::format("choose another local port with LOCAL:{0}, or any free one with :{0}",
                                 ports.remote);
    return fail(why);
  }
  return entrances;
}

void announce(const std::vector<entrance>& entrances, const node_address& node, bool as_json) {
  std::vector<std::string> lines;
  for (const auto& [address, ports, listeners] : entrances)
    lines.push_back(as_json ? fmt::format(R"({{"address":{},"local_port":{},"remote_port":{}}})",
                                          json_string(address), ports.local, ports.remote)
                            : fmt::format("{} -> port {} of {}{}", os::host_and_port(address, ports.local),
                                          ports.remote, node.cluster,
                                          node.rank == 0 ? "" : fmt::format(", node {}", node.rank)));
  print((as_json ? '[' + join(lines, ",") + ']' : join(lines, "\n")) + '\n');
}

/// Nothing if it is gone.
result<std::optional<api::cluster>> look_up(client& daemon, const std::string& name) {
  ALOFT_LET(found, daemon.get<std::vector<api::cluster>>("/v1/clusters?name=" + percent_encode(name)));
  return found.empty() ? std::nullopt : std::optional{found.front()};
}

/// Each connection to such a port would come back as another.
result<void> check_for_loops(client& daemon, const node_address& node,
                             const std::vector<port_mapping>& mappings) {
  ALOFT_LET(cluster, look_up(daemon, node.cluster));
  if (!cluster || cluster->infra != "local")
    return {};
  for (const auto& ports : mappings)
    if (std::ranges::find(mappings, ports.remote, &port_mapping::local) != mappings.end())
      return fail(ec::invalid,
                  fmt::format("cluster {} shares this machine's ports, so port {} would lead to itself",
                              quote(node.cluster), ports.remote),
                  fmt::format("connect to localhost:{0} directly, or choose another local port, as with :{0}",
                              ports.remote));
  return {};
}

result<void> carry(client& daemon, const node_address& node, const os::descriptor& socket,
                   std::uint16_t port) {
  os::begin_relaying(socket);
  ALOFT_LET(line, open_channel(daemon, node));
  channel::relay link{line.socket.get(), line.socket.get(), line.received};
  link.send(channel::open_tunnel{port});
  link.read_from(channel::input, socket.get());
  link.write_to(channel::output, socket.get(), [&] { ::shutdown(socket.get(), SHUT_WR); });
  const auto code = converse(link);
  // A peer that breaks off is no news: browsers do so all the time.
  if (link.error_of(channel::input) != 0 || link.error_of(channel::output) != 0)
    return {};
  ALOFT_TRY(code);
  line.socket = {};
  if (code == 0)
    os::finish_relaying(socket);
  else
    os::await_delivery(socket);
  return {};
}

/// Each connection gets a process, so that one which waits for the daemon or the node holds up no other.
class forwarder {
public:
  forwarder(client daemon, node_address node, std::vector<entrance> entrances)
      : daemon_{std::move(daemon)}, node_{std::move(node)}, entrances_{std::move(entrances)} {}

  /// Returns when the cluster has gone.
  failure run() {
    for (auto next_look = steady_clock::now();; accept_connections()) {
      // By id, since the client reaps any child while it waits for a busy daemon.
      std::erase_if(connections_, [](pid_t child) { return ::waitpid(child, nullptr, WNOHANG) != 0; });
      if (steady_clock::now() < next_look)
        continue;
      if (is_cluster_gone())
        return {ec::conflict, fmt::format("cluster {} has been taken down", quote(node_.cluster))};
      next_look = steady_clock::now() + look_interval;
    }
  }

private:
  /// An idle tunnel does not start a daemon that somebody has stopped.
  bool is_cluster_gone() const {
    client onlooker{daemon_.address(), client::autostart::never};
    onlooker.stop_reconnecting();
    const auto cluster = look_up(onlooker, node_.cluster);
    return cluster && (!*cluster || (*cluster)->state == cluster_state::terminating);
  }

  bool has_room() const { return connections_.size() < most_connections; }

  void accept_connections() {
    std::vector<pollfd> watched;
    for (const auto& each : entrances_)
      for (const auto& listener : each.listeners)
        watched.push_back({has_room() ? listener.get() : -1, POLLIN});
    if (::poll(watched.data(), watched.size(), has_room() ? look_interval / 1ms : 20) <= 0)
      return;
    for (const auto& each : entrances_)
      for (const auto& listener : each.listeners)
        if (has_room())
          accept_from(listener, each.ports);
  }

  void accept_from(const os::descriptor& listener, port_mapping ports) {
    const os::descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (!socket)
      return;
    const pid_t parent = ::getpid();
    const pid_t child = ::fork();
    if (child < 0)
      return report(os::fail_with_errno("start a process for a connection").error());
    if (child > 0)
      return connections_.push_back(child);
    entrances_.clear();
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() == parent)
      if (const auto carried = carry(daemon_, node_, socket, ports.remote); !carried)
        notice(fmt::format("dropped a connection to port {}: {}", ports.local, carried.error().message));
    ::_exit(0);
  }

  /// Has no connection of its own, which the children would share.
  client daemon_;
  node_address node_;
  std::vector<entrance> entrances_;
  std::vector<pid_t> connections_;
};

} // namespace

result<port_mapping> parse_port_mapping(std::string_view text) {
  const auto parts = split(text, ':');
  const auto remote = parse_number<std::uint16_t>(parts.back());
  const auto local = parse_number<std::uint16_t>(parts.front().empty() ? "0" : parts.front());
  if (parts.size() > 2 || !local || remote.value_or(0) == 0)
    return fail(ec::invalid, fmt::format("{} does not name a port to forward", quote(text)),
                "write REMOTE, LOCAL:REMOTE or :REMOTE, with ports from 1 to 65535");
  return port_mapping{*local, *remote};
}

outcome port_forward(const arguments& given) {
  const auto node = node_address::from(given);
  if (!node)
    return usage_error(node.error().message, node.error().hint);
  std::vector<port_mapping> mappings;
  for (const auto& word : std::span{given.words}.subspan(1)) {
    const auto ports = parse_port_mapping(word);
    if (!ports)
      return usage_error(ports.error().message, ports.error().hint);
    if (ports->local != 0 &&
        std::ranges::find(mappings, ports->local, &port_mapping::local) != mappings.end())
      return usage_error(fmt::format("the local port {} is named twice", ports->local),
                         "the local port comes first, as in LOCAL:REMOTE");
    mappings.push_back(*ports);
  }

  ALOFT_LET(daemon, client::locate());
  ALOFT_TRY(check_for_loops(daemon, *node, mappings));
  // What would refuse every connection is said now.
  ALOFT_TRY(open_channel(daemon, *node));
  const auto address = given.value("address").value_or(std::string{loopback});
  ALOFT_LET(entrances, open_entrances(address, mappings));
  if (address != loopback && address != "::1" && !address.starts_with("127."))
    notice(fmt::format("whoever can reach {} can use this tunnel, with no password", address));
  announce(entrances, *node, given.wants_json());
  std::signal(SIGPIPE, SIG_IGN);
  return fail(forwarder{std::move(daemon), *node, std::move(entrances)}.run());
}

} // namespace aloft::ctl
