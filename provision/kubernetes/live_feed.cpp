#include "provision/kubernetes/live_feed.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/base/encoding.hpp"
#include "provision/kubernetes/streamed_listing.hpp"

namespace aloft::kubernetes {
namespace {

constexpr int listing_attempts = 3;

/// A few watches in a row that end sooner than this would make a busy loop.
constexpr duration brief_watch = 1s;
constexpr int max_brief_watches = 3;
/// So would listings that no watch keeps true for this long. Callers then get one each.
constexpr duration brief_round = 10s;
constexpr int max_brief_rounds = 2;

item_sink sink_into(gpu_ledger& ledger) {
  return {[&ledger](const pod_holding& pod) { ledger.set_pod(pod); },
          [&ledger](node_summary node) { ledger.set_node(std::move(node)); }};
}

std::string path_of_all(item_kind kind) {
  if (kind == item_kind::node)
    return "/api/v1/nodes";
  return "/api/v1/pods?fieldSelector=" + percent_encode("status.phase!=Succeeded,status.phase!=Failed");
}

} // namespace

live_feed::live_feed(io::event_loop& loop, api& server, item_kind kind, gpu_ledger& ledger,
                     feed_timing timing)
    : loop_{loop}, server_{server}, kind_{kind}, ledger_{ledger}, timing_{timing} {}

awaitable<result<void>> live_feed::catch_up(forbearance limits) {
  const auto asked_at = clock::now();
  wanted_until_ = asked_at + timing_.disuse;
  if (setback_)
    if (auto why = co_await known_failure(limits))
      co_return fail(std::move(*why));
  while (true_until_ < asked_at) {
    if (setback_ && setback_->at >= asked_at)
      co_return fail(setback_->why);
    wake();
    const auto left = std::chrono::ceil<duration>(heard_at_ + limits.silence - clock::now());
    if (left <= 0s)
      co_return fail(server_.in_context(
          {ec::unavailable,
           fmt::format("the API server has not answered for {} s", (clock::now() - heard_at_) / 1s),
           "aloft keeps trying; `aloftctl check k8s` waits longer, and may say more"}));
    co_await changed_.wait(left);
  }
  co_return result<void>{};
}

awaitable<std::optional<failure>> live_feed::known_failure(forbearance limits) {
  const auto now_under = co_await server_.configuration();
  if (!setback_ || setback_->under != now_under)
    co_return std::nullopt;
  if (is_missing_right(setback_->why))
    co_return clock::now() < setback_->at + timing_.refusal_memory ? std::optional{setback_->why}
                                                                   : std::nullopt;
  if (setback_->took < limits.second_chance)
    co_return std::nullopt;
  wake();
  co_return setback_->why;
}

void live_feed::wake() {
  wanted_until_ = clock::now() + timing_.disuse;
  const auto before = std::exchange(activity_, activity::working);
  if (before == activity::working)
    return;
  heard_at_ = clock::now();
  if (before == activity::none)
    loop_.spawn(run());
  else
    woken_.notify_all();
}

void live_feed::forget() {
  version_.clear();
  true_until_ = clock::time_point::min();
  if (watch_)
    watch_->cancel();
  if (kind_ == item_kind::node)
    ledger_.take_nodes_from(gpu_ledger{ledger_.keys()});
  else
    ledger_.forget_pods();
}

void live_feed::stop() {
  wanted_until_ = {};
  forget();
}

void live_feed::mark_outdated() {
  true_until_ = std::min(true_until_, clock::now());
}

awaitable<void> live_feed::run() {
  while (clock::now() < wanted_until_) {
    std::optional<duration> pause;
    try {
      pause = co_await list_and_follow();
    } catch (const std::exception& error) {
      // Otherwise the ledger would pass for true for ever.
      spdlog::error("an internal error in the index of {}: {}", plural_of(kind_), error.what());
      forget();
      setback_ = {server_.in_context({ec::failed, error.what()}), clock::now()};
    }
    changed_.notify_all();
    if (const auto left = std::chrono::ceil<duration>(wanted_until_ - clock::now());
        left > 0s && pause != 0s) {
      activity_ = activity::pausing;
      co_await woken_.wait(std::min(pause.value_or(left), left));
      activity_ = activity::working;
    }
  }
  forget();
  setback_.reset();
  failures_ = brief_rounds_ = 0;
  activity_ = activity::none;
  changed_.notify_all();
}

awaitable<std::optional<duration>> live_feed::list_and_follow() {
  const auto began = heard_at_ = clock::now();
  auto under = co_await server_.configuration();
  if (auto listed = co_await list(); !listed) {
    const auto now = clock::now();
    setback_ = {std::move(listed).error(), now, now - began, std::move(under)};
    if (++failures_ == 1)
      spdlog::info("cannot list {}: {}", plural_of(kind_), setback_->why.message);
    co_return setback_->why.code == ec::forbidden ? std::nullopt : std::optional{backoff(failures_, 1s, 60s)};
  }
  setback_.reset();
  failures_ = 0;
  true_until_ = clock::time_point::max();
  changed_.notify_all();

  const auto listed_at = clock::now();
  const auto followed = co_await follow();
  mark_outdated();
  if (!followed)
    spdlog::info("the watch of all {} ended: {}", plural_of(kind_), followed.error().message);
  brief_rounds_ = clock::now() - listed_at < brief_round ? brief_rounds_ + 1 : 0;
  const bool is_futile =
      brief_rounds_ >= max_brief_rounds || (!followed && followed.error().code == ec::forbidden);
  co_return is_futile ? std::nullopt : std::optional<duration>{0s};
}

awaitable<result<void>> live_feed::list() {
  bool has_turned_page = false;
  for (int attempt = 1;; ++attempt) {
    // A `continue` expires if the pages take too long, and would again. All in one reply cannot.
    const listing_options options{.in_pages = !has_turned_page,
                                  .on_progress = [this] { heard_at_ = clock::now(); },
                                  .on_next_page = [&] { has_turned_page = true; }};
    // A ledger of its own, so that nobody sees half of a listing.
    gpu_ledger fresh{ledger_.keys()};
    auto version =
        co_await stream_listing(server_, path_of_all(kind_), kind_, fresh.keys(), sink_into(fresh), options);
    if (version) {
      kind_ == item_kind::node ? ledger_.take_nodes_from(std::move(fresh))
                               : ledger_.take_pods_from(std::move(fresh));
      version_ = std::move(*version);
      co_return result<void>{};
    }
    const bool is_known_to_fail = setback_ && !(options.in_pages && has_turned_page);
    if (version.error().code != ec::unavailable || attempt == listing_attempts || is_known_to_fail)
      co_return fail(std::move(version).error());
    co_await io::sleep_for(backoff(attempt, 20ms, 1s));
  }
}

awaitable<result<void>> live_feed::follow() {
  for (int brief_watches = 0; !version_.empty() && clock::now() < wanted_until_;) {
    const auto began = heard_at_ = clock::now();
    auto watched = co_await watch_once();
    watch_.reset();
    mark_outdated();
    if (!watched)
      co_return watched;
    brief_watches = clock::now() - began < brief_watch ? brief_watches + 1 : 0;
    if (brief_watches >= max_brief_watches)
      co_return fail(
          server_.in_context({ec::unavailable, "the API server ends each watch as soon as it begins"}));
  }
  co_return result<void>{};
}

awaitable<result<void>> live_feed::watch_once() {
  const auto query = fmt::format("watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                                 timing_.watch_lifetime.count(), percent_encode(version_));
  ALOFT_CO_LET(
      opened, co_await server_.stream(with_query(path_of_all(kind_), query), api::flow::live, timing_.grace));
  watch_ = std::move(opened);
  const auto remove = [this](const std::string& id) {
    kind_ == item_kind::node ? ledger_.remove_node(id) : ledger_.remove_pod(id);
  };
  watch_reader reader{kind_, ledger_.keys(), {sink_into(ledger_), remove}};
  const duration longest_silence = timing_.watch_lifetime + timing_.grace;
  // Whatever it waits for, forget() may come meanwhile.
  while (!version_.empty()) {
    if (std::exchange(true_until_, clock::time_point::max()) != clock::time_point::max())
      changed_.notify_all();
    heard_at_ = clock::now();
    const auto chunk = co_await watch_->read(longest_silence);
    // Resuming would pass for true while the changes of all that time are still on their way.
    if (!chunk && clock::now() - heard_at_ >= longest_silence)
      co_return fail(server_.in_context(chunk.error()));
    if (!chunk || chunk->empty() || version_.empty())
      break;
    if (const auto fed = reader.feed(*chunk); !fed)
      co_return fail(server_.in_context(fed.error()));
    if (reader.has_expired())
      version_.clear();
    else if (!reader.resource_version().empty())
      version_ = reader.resource_version();
  }
  co_return result<void>{};
}

} // namespace aloft::kubernetes
