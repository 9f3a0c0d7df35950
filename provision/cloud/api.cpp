#include "provision/cloud/api.hpp"

#include <algorithm>
#include <ctime>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/system.hpp"

namespace aloft::cloud {
namespace {

constexpr int too_many_requests = 429;
/// A longer Retry-After is taken for a mistake, since it would also hold up every `down`.
constexpr duration longest_pause = 15min;
/// A signature is good for minutes, and a queue of launches can be longer.
constexpr duration signature_is_fresh_for = 1s;

void blank_out(std::string& text, const std::vector<std::string>& secrets) {
  for (const auto& secret : secrets)
    replace_all(text, secret, "[secret]");
}

/// The body stays out: a proxy's page may repeat the request, with its credentials in any encoding.
std::string describe_foreign(const io::http::response& reply) {
  const std::string_view body = trim(reply.body);
  const bool is_page = to_lower(body.substr(0, 200)).contains("html");
  return fmt::format("the reply is {} (HTTP {})",
                     body.empty() ? "empty"
                     : is_page    ? "a web page"
                                  : "not in the form of its API",
                     reply.status);
}

} // namespace

/// A sending that brought no answer.
struct api::miss {
  failure why;
  /// Whether the cause is the vendor or the way to it. If it is ours, trying again would change nothing.
  bool may_pass = false;
  bool was_throttled = false;
  std::optional<duration> retry_after;
};

api::api(std::shared_ptr<vendor> cloud, std::shared_ptr<pacer> pace, std::shared_ptr<dialect> speech)
    : vendor_{std::move(cloud)}, pacer_{std::move(pace)}, dialect_{std::move(speech)} {}

awaitable<result<io::http::response>> api::send(call wanted) {
  bool may_have_acted = false;
  for (int tried = 1;; ++tried) {
    auto reply = co_await send_once(wanted);
    if (reply)
      co_return std::move(*reply);
    auto& missed = reply.error();
    may_have_acted |= missed.why.code == ec::outcome_unknown;
    const auto pause = std::min(
        missed.retry_after.value_or(backoff(tried, missed.was_throttled ? 1s : 250ms, 8s)), longest_pause);
    // Other calls would meet the same refusal, so they wait too, even if this one gives up.
    const bool all_wait = (missed.was_throttled || missed.retry_after) && !wanted.limits.empty();
    if (all_wait)
      pacer_->pause(wanted.limits.front(), pause);
    if (!missed.may_pass || tried >= wanted.tries || (may_have_acted && !wanted.request.repeatable) ||
        (!all_wait && pause > 1min)) {
      if (may_have_acted)
        missed.why.code = ec::outcome_unknown;
      co_return fail(std::move(missed.why));
    }
    if (!all_wait)
      co_await io::sleep_for(pause);
  }
}

awaitable<std::expected<io::http::response, api::miss>> api::send_once(const call& wanted) {
  const auto explain = [&](ec code, std::string_view cause) {
    return failure{code, fmt::format("{} did not answer the call to {}: {}", vendor_->display_name(),
                                     wanted.purpose, cause)};
  };
  const auto url = co_await vendor_->locate(wanted.request.url);
  if (!url)
    co_return std::unexpected{miss{url.error()}};
  io::http::request request;
  std::vector<std::string> secrets;
  std::unique_ptr<pacer::turn> turn;
  while (true) {
    request = wanted.request;
    request.url = *url;
    // This may make calls of its own, which a turn in hand must not hold up for good.
    if (turn)
      turn->note_sending();
    auto authorized = co_await dialect_->authorize(request);
    if (!authorized)
      co_return std::unexpected{miss{authorized.error()}};
    secrets = std::move(*authorized);
    if (turn && turn->withdraw_sending())
      break;
    const auto signed_at = now();
    auto taken = co_await pacer_->take(wanted.limits);
    if (!taken)
      co_return std::unexpected{miss{explain(ec::unavailable, taken.error().message)}};
    turn = std::move(*taken);
    if (now() - signed_at <= signature_is_fresh_for)
      break;
  }
  if (wanted.before_sending)
    if (const auto ready = co_await wanted.before_sending(); !ready)
      co_return std::unexpected{miss{ready.error()}};

  const auto doubt = request.method == "GET" ? ec::unavailable : ec::outcome_unknown;
  turn->note_sending();
  auto reply = co_await vendor_->http().send(std::move(request));
  turn.reset();
  if (!reply) {
    const auto& why = reply.error();
    co_return std::unexpected{miss{explain(why.code, why.message), may_work_again(why)}};
  }
  if (reply->status >= 300)
    blank_out(reply->body, secrets);
  auto read = dialect_->read(*reply);
  if (read.verdict == verdict::answered)
    co_return std::move(*reply);
  blank_out(read.complaint, secrets);
  if (read.verdict == verdict::throttled ||
      (read.verdict == verdict::foreign && reply->status == too_many_requests)) {
    auto why = explain(ec::unavailable, "it says that calls come too fast");
    why.hint = "other programs may be using up the account's rate limit";
    co_return std::unexpected{miss{std::move(why), true, true, pause_asked_by(*reply, os::now())}};
  }
  const auto cause = read.verdict == verdict::foreign ? describe_foreign(*reply) : excerpt(read.complaint);
  co_return std::unexpected{miss{explain(doubt, cause), true, false, pause_asked_by(*reply, os::now())}};
}

std::optional<duration> pause_asked_by(const io::http::response& reply, timestamp time) {
  if (const auto seconds = reply.retry_after())
    return seconds;
  const std::string date{reply.header("Retry-After").value_or("")};
  std::tm parts{};
  if (::strptime(date.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &parts) == nullptr)
    return std::nullopt;
  // A clock that is ahead of the vendor's must not make that no pause at all.
  return std::max<duration>(timestamp{std::chrono::seconds{::timegm(&parts)}} - time, 1s);
}

} // namespace aloft::cloud
