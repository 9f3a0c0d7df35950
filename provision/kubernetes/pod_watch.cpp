#include "provision/kubernetes/pod_watch.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "os/system.hpp"
#include "provision/kubernetes/pod_events.hpp"

namespace aloft::kubernetes {
namespace {

/// The server ends each stream after this long, so one that stays silent for longer is dead.
constexpr std::chrono::seconds stream_lifetime = 120s;
constexpr duration longest_pause_in_watch = stream_lifetime + 15s;
/// A few streams in a row that end sooner than this would make a busy loop.
constexpr duration short_stream = 1s;
constexpr int max_short_streams = 3;
constexpr size_t max_line_bytes = size_t{16} << 20;

constexpr duration first_inquiry = 3s;
constexpr duration longest_between_inquiries = 15s;
/// Each inquiry has the server scan the namespace's events, so a burst of launches must not cause many.
constexpr duration inquiry_round = 1s;
constexpr int inquiries_per_round = 2;

/// Events only add detail, so failing to read them is no error.
awaitable<std::vector<event>> events_at(api& server, std::string path, std::string selector) {
  auto events = co_await server.list<event>(path + "?fieldSelector=" + percent_encode(selector));
  co_return events ? std::move(events->items) : std::vector<event>{};
}

awaitable<std::vector<event>> events_of(api& server, const std::string& uid) {
  return events_at(server, server.path_of("events"), "involvedObject.uid=" + uid);
}

/// Those of all the namespace's pods. A selector cannot name the reasons that are wanted, only the others.
awaitable<std::vector<event>> events_of_pods(api& server, std::string_view also_unwanted = {}) {
  return events_at(
      server, server.path_of("events"),
      fmt::format("involvedObject.kind=Pod,reason!=FailedScheduling,reason!=Pulling,reason!=Pulled,"
                  "reason!=Created,reason!=Started{}",
                  also_unwanted));
}

bool has_no_room(const instance& seen) {
  return seen.state == instance_state::queued && seen.placing != placing::in_queue;
}

} // namespace

std::string path_of_own_pods(const api& server, const std::string& owner) {
  return server.path_of("pods?labelSelector=" + percent_encode(fmt::format("{}={}", owner_label, owner)));
}

awaitable<instance> describe(api& server, pod_verdict verdict) {
  if (verdict.cause_in_events)
    if (auto cause = newest_pull_error(co_await events_of(server, verdict.instance.id)); !cause.empty())
      verdict.instance.reason = std::move(cause);
  if (verdict.cause_in_events && is_passing_error(verdict.instance.reason))
    verdict.instance.state = instance_state::starting;
  co_return std::move(verdict.instance);
}

awaitable<void> add_departed(api& server, std::vector<instance>& listed) {
  auto departures = departures_in(co_await events_of_pods(server), listed);
  if (departures.empty())
    co_return;
  // Nodes have no namespace, so their events go to this one.
  const auto of_nodes =
      co_await events_at(server, "/api/v1/namespaces/default/events", "involvedObject.kind=Node");
  for (auto& gone : explain_departures(std::move(departures), of_nodes))
    listed.push_back(std::move(gone));
}

pod_watch::pod_watch(io::event_loop& loop, api& server, const std::string& owner,
                     std::function<void(instance_news)> report)
    : loop_{loop}, server_{server}, path_{path_of_own_pods(server, owner)}, report_{std::move(report)} {}

awaitable<result<void>> pod_watch::run() {
  result<void> outcome;
  for (int short_streams = 0; outcome && !stopped_;) {
    if (version_.empty()) {
      outcome = co_await list();
      continue;
    }
    const auto began = clock::now();
    outcome = co_await follow();
    stream_.reset();
    short_streams = clock::now() - began < short_stream ? short_streams + 1 : 0;
    if (outcome && short_streams >= max_short_streams)
      outcome = fail(ec::unavailable, "the API server ends each watch as soon as it begins");
  }
  co_return std::exchange(stopped_, true) ? result<void>{} : outcome;
}

void pod_watch::stop() {
  stopped_ = true;
  if (stream_)
    stream_->cancel();
}

awaitable<result<void>> pod_watch::list() {
  instance_news news{.listed_at = os::now()};
  ALOFT_CO_LET(pods, co_await server_.list<pod>(path_));
  if (pods.resource_version.empty())
    co_return fail(ec::unavailable, "the API server's list of pods has no resourceVersion");
  for (const auto& subject : pods.items)
    news.instances.push_back(co_await assess(subject));
  known_.clear();
  starting_.clear();
  for (const auto& listed : news.instances)
    remember(listed);
  version_ = std::move(pods.resource_version);
  co_await add_departed(server_, news.instances);
  if (!stopped_)
    report_(std::move(news));
  co_return result<void>{};
}

awaitable<result<void>> pod_watch::follow() {
  ALOFT_CO_LET(opened, co_await server_.stream(fmt::format(
                           "{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                           path_, stream_lifetime.count(), percent_encode(version_))));
  stream_ = std::move(opened);
  std::string pending;
  while (!stopped_ && !version_.empty()) {
    const auto asked_at = clock::now();
    const auto bytes = co_await stream_->read(longest_pause_in_watch);
    if (!bytes && clock::now() - asked_at >= longest_pause_in_watch)
      co_return fail(bytes.error());
    // As client-go does, it resumes after a connection that was cut, and lists nothing.
    if (!bytes || bytes->empty())
      break;
    pending += *bytes;
    const auto lines = split(pending, '\n');
    for (size_t i = 0; i + 1 < lines.size() && !version_.empty(); ++i)
      ALOFT_CO_TRY(co_await take_line(lines[i]));
    std::string{lines.back()}.swap(pending);
    if (pending.size() > max_line_bytes)
      co_return fail(ec::too_large, "the API server's watch sent a line with no end");
  }
  co_return result<void>{};
}

awaitable<result<void>> pod_watch::take_line(std::string_view line) {
  const auto change = from_json<pod_change>(line);
  if (!change || change->type == "ERROR") {
    const auto error = from_json<watch_error>(line).value_or(watch_error{}).object;
    if (error.code != 410)
      co_return fail(ec::unavailable,
                     "the watch of pods failed: " +
                         (error.message.empty() ? "it sent an unreadable change" : printable(error.message)));
    // The server no longer has the changes since our version.
    version_.clear();
    co_return result<void>{};
  }
  version_ = change->object.metadata.resourceVersion;
  if (change->type == "BOOKMARK")
    co_return result<void>{};
  auto subject = change->object;
  const bool gone = change->type == "DELETED";
  // A pod that had no node, or had ended, is removed without ever being marked.
  if (gone && judge(subject).instance.state != instance_state::broken)
    subject.metadata.deletionTimestamp.emplace();
  auto latest = co_await assess(subject);
  if (gone)
    latest.state = instance_state::gone;
  if (remember(latest) && !stopped_)
    report_({.instances = {std::move(latest)}});
  co_return result<void>{};
}

awaitable<instance> pod_watch::assess(const pod& subject) {
  auto verdict = judge(subject);
  auto& latest = verdict.instance;
  if (const auto found = known_.find(latest.name); found != known_.end() && found->second.id == latest.id) {
    const auto& earlier = found->second;
    if (verdict.cause_in_events && earlier.state == instance_state::starting &&
        is_passing_error(earlier.reason))
      co_return earlier;
    if (earlier.state == latest.state &&
        (verdict.vague || (latest.state == instance_state::starting && latest.reason.empty()))) {
      latest.reason = earlier.reason;
      co_return std::move(latest);
    }
    // A pod's status never says that a node is on its way.
    if (has_no_room(latest) && has_no_room(earlier) && earlier.placing >= placing::growing)
      co_return earlier;
  }
  co_return co_await describe(server_, std::move(verdict));
}

bool pod_watch::remember(const instance& latest) {
  if (const auto earlier = known_.find(latest.name);
      earlier != known_.end() && earlier->second.state != latest.state)
    starting_.erase(latest.name);
  if (latest.state == instance_state::starting || has_no_room(latest)) {
    starting_.try_emplace(latest.name, inquiry{clock::now() + first_inquiry}).first->second.lacks_room =
        has_no_room(latest);
    if (!std::exchange(explaining_, true))
      loop_.spawn(explain_slow_starts(shared_from_this()));
  } else {
    starting_.erase(latest.name);
  }
  if (latest.state == instance_state::gone) {
    known_.erase(latest.name);
    return true;
  }
  return std::exchange(known_[latest.name], latest) != latest;
}

awaitable<void> pod_watch::explain_slow_starts(std::shared_ptr<pod_watch> self) {
  auto& starting = self->starting_;
  while (!self->stopped_ && !starting.empty()) {
    co_await io::sleep_for(inquiry_round);
    for (int made = 0; made < inquiries_per_round && !self->stopped_; ++made) {
      // What an autoscaler says decides how long a launch waits, so it has each round's first turn.
      const auto next = std::ranges::min_element(starting, {}, [&, now = clock::now()](const auto& one) {
        const bool is_urgent = made == 0 && one.second.due <= now && one.second.lacks_room;
        return std::pair{!is_urgent, one.second.due};
      });
      if (next == starting.end() || next->second.due > clock::now())
        break;
      next->second.due =
          clock::now() + backoff(++next->second.made, inquiry_round, longest_between_inquiries);
      if (next->second.lacks_room)
        co_await self->explain_lack_of_room(next->second.due);
      else
        co_await self->explain(next->first);
    }
  }
  self->explaining_ = false;
}

awaitable<void> pod_watch::explain(std::string name) {
  const auto uid = known_.at(name).id;
  auto reason = newest_event(co_await events_of(server_, uid));
  if (stopped_ || reason.empty() || !starting_.contains(name))
    co_return;
  auto latest = known_.at(name);
  latest.reason = std::move(reason);
  if (latest.id == uid && latest.state == instance_state::starting && remember(latest))
    report_({.instances = {std::move(latest)}});
}

awaitable<void> pod_watch::explain_lack_of_room(clock::time_point next_due) {
  auto events = co_await events_of_pods(server_, ",reason!=Scheduled,reason!=Killing");
  std::map<std::string, std::vector<event>> by_pod;
  for (auto& happened : events)
    by_pod[happened.involvedObject.uid].push_back(std::move(happened));
  instance_news news;
  for (auto& [name, next] : starting_) {
    auto& known = known_.at(name);
    if (!has_no_room(known))
      continue;
    next.due = std::max(next.due, next_due);
    const auto its_own = by_pod.find(known.id);
    if (its_own == by_pod.end())
      continue;
    const auto earlier = known;
    add_scaling(known, its_own->second);
    if (known != earlier)
      news.instances.push_back(known);
  }
  if (!stopped_ && !news.instances.empty())
    report_(std::move(news));
}

} // namespace aloft::kubernetes
