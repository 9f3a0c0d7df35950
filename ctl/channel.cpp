#include "ctl/channel.hpp"

#include <cerrno>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"

namespace aloft::ctl {
namespace {

using std::chrono::steady_clock;

/// Counted rather than timed, so that a client that was suspended does not blame the node.
constexpr int most_unanswered_heartbeats = 6;

result<void> check_descriptors(const channel::relay& link) {
  for (const auto stream : {channel::input, channel::output, channel::errors})
    if (errno = link.error_of(stream); errno != 0)
      return os::fail_with_errno(stream == channel::input ? "read the input" : "write the output");
  return {};
}

std::optional<result<int>> ending_among(const std::vector<channel::message>& messages) {
  for (const auto& message : messages) {
    if (const auto* exited = std::get_if<channel::exited>(&message))
      return exited->code;
    if (const auto* fault = std::get_if<channel::fault>(&message))
      return fail(ec::failed, fault->message, fault->hint);
  }
  return std::nullopt;
}

result<int> await_ending(channel::relay& link, const conversation& how) {
  auto next_heartbeat = steady_clock::now() + how.heartbeat_interval;
  int unanswered = 0;
  while (true) {
    ALOFT_LET(news,
              link.take_turn(how.watched, std::chrono::ceil<duration>(next_heartbeat - steady_clock::now())));
    if (auto ending = ending_among(news.messages))
      return *ending;
    ALOFT_TRY(check_descriptors(link));
    if (!link.is_open())
      return fail(ec::outcome_unknown, "lost the connection to the daemon",
                  "jobs carry on; what was attached to this connection has been hung up on");
    if (news.is_alerted)
      how.on_alert();
    if (news.has_heard)
      unanswered = 0;
    if (steady_clock::now() < next_heartbeat)
      continue;
    if (unanswered == most_unanswered_heartbeats)
      return fail(ec::failed,
                  fmt::format("the node has not answered for {} s", unanswered * how.heartbeat_interval / 1s),
                  "check the network between the daemon and the node");
    ++unanswered;
    link.send(protocol::heartbeat{});
    next_heartbeat = steady_clock::now() + how.heartbeat_interval;
  }
}

} // namespace

result<node_address> node_address::from(const arguments& given) {
  const auto typed = given.value("node").value_or("0");
  const auto rank = parse_number<size_t>(typed);
  if (!rank)
    return fail(ec::invalid, "--node takes a node's rank, not " + quote(typed), "the head node's is 0");
  ALOFT_TRY(api::check_cluster_name(given.words.at(0)));
  return node_address{given.words.at(0), *rank};
}

result<client::upgraded> open_channel(client& daemon, const node_address& node) {
  return daemon.upgrade(
      fmt::format("/v1/clusters/{}/channels?rank={}", percent_encode(node.cluster), node.rank),
      channel::upgrade_name);
}

result<int> converse(channel::relay& link, const conversation& how) {
  auto ending = await_ending(link, how);
  link.stop_reading(channel::input);
  while (link.has_backlog() && check_descriptors(link))
    ALOFT_TRY(link.take_turn());
  ALOFT_TRY(check_descriptors(link));
  return ending;
}

} // namespace aloft::ctl
