#include "provision/kubernetes/api.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "os/system.hpp"

namespace aloft::kubernetes {
namespace {

namespace http = io::http;

/// Keeps a burst of launches from filling the server's queues, and from timing out in them.
constexpr size_t max_calls_at_once = 64;
constexpr int page_size = 500;
/// No attempt begins later than this after the first.
constexpr duration retry_period = 25s;
constexpr size_t max_refusal_bytes = 4096;
constexpr size_t max_refusal_body_bytes = size_t{64} << 10;

api_status status_of(const http::response& reply) {
  return from_json<api_status>(reply.body).value_or(api_status{});
}

/// Cloudflare marks all that passes through it, and the API server each of its own replies with an Audit-Id.
bool is_refused_by_cloudflare(const http::response& reply) {
  return reply.status == 403 && !reply.header("Audit-Id") &&
         std::ranges::any_of(reply.headers, [](const http::header& one) {
           const auto name = to_lower(one.name);
           return name.contains("cf-ray") || (name == "server" && to_lower(one.value).contains("cloudflare"));
         });
}

/// How many attempts an outcome deserves in all. Whoever opens a stream starts over after a fault anyway.
int attempts_for(const result<http::response>& reply, bool is_stream) {
  if (!reply)
    return !is_stream && may_work_again(reply.error()) ? 2 : 1;
  // Creates that meet on a ResourceQuota's counters get a Conflict. So does a failed precondition, for good.
  const auto said = reply->status == 409 ? status_of(*reply) : api_status{};
  if (reply->status == 429 || (said.reason == "Conflict" && !to_lower(said.message).contains("precondition")))
    return 12;
  return is_refused_by_cloudflare(*reply) || (reply->status >= 500 && !is_stream) ? 4 : 1;
}

duration pause_after(const result<http::response>& reply, int attempt) {
  const auto asked = reply ? reply->retry_after() : std::nullopt;
  const auto pause = asked.value_or(backoff(attempt, 100ms, 3s));
  // Up to a quarter more, so that calls which were refused together do not return together.
  return pause + pause * static_cast<unsigned char>(os::random_bytes(1).front()) / 1024;
}

ec code_of(int status, const api_status& said) {
  switch (status) {
    case 400:
    case 422:
      return ec::invalid;
    case 401:
      return ec::forbidden;
    case 403:
      // Nothing but the text tells a full quota from a missing right.
      return said.message.contains("exceeded quota") ? ec::quota_exceeded : ec::forbidden;
    case 404:
      // A proxy's 404 says nothing about the object.
      return said.reason == "NotFound" ? ec::not_found : ec::unavailable;
    case 409:
      return ec::conflict;
    case 413:
      return ec::too_large;
    default:
      return status == 410 || status == 429 || status >= 500 ? ec::unavailable : ec::failed;
  }
}

} // namespace

/// Those of one call.
struct api::attempts {
  bool is_stream = false;
  int count = 0;
  bool renewed = false;
  std::chrono::steady_clock::time_point last_start = std::chrono::steady_clock::now() + retry_period;
};

api::api(io::event_loop& loop, std::shared_ptr<http::client> http, std::shared_ptr<kubeconfig_cache> config,
         account where, const std::string& notes)
    : http_{std::move(http)},
      where_{std::move(where)},
      credentials_{loop, std::move(config), where_.name},
      binding_{loop, http_, where_, notes},
      slots_{std::make_shared<io::semaphore>(max_calls_at_once)} {}

std::string api::path_of(std::string_view resource) const {
  return fmt::format("/api/v1/namespaces/{}/{}", percent_encode(where_.scope), resource);
}

std::string api::path_of_pod(std::string_view name) const {
  return path_of("pods/" + percent_encode(name));
}

failure api::in_context(failure why) const {
  why.message = fmt::format("context {}: {}", quote(where_.name), why.message);
  why.extent = reach::account;
  return why;
}

failure api::refusal(const http::response& reply) const {
  const auto said = status_of(reply);
  // Its page says nothing about our rights.
  if (is_refused_by_cloudflare(reply) && said.reason != "Forbidden")
    return in_context({ec::unavailable, "Cloudflare turns the requests away before they reach the API server",
                       "try again, or have the daemon's address allowed there"});
  failure why{code_of(reply.status, said), printable(said.message.substr(0, max_refusal_bytes))};
  if (said.message.empty())
    why.message =
        fmt::format("the API server answered {} {}", reply.status, quote(trim(reply.body).substr(0, 200)));
  if (reply.status == 401) {
    why.message = "the API server does not accept the credentials: " + why.message;
    why.hint = "renew them in the daemon's kubeconfig";
    return in_context(std::move(why));
  }
  if (why.code == ec::quota_exceeded)
    why.hint = "ask for less, take a cluster down, or have the namespace's quota raised";
  return why.code == ec::unavailable ? in_context(std::move(why)) : why;
}

awaitable<std::shared_ptr<const kubeconfig>> api::configuration() {
  co_return (co_await credentials_.source().current()).value_or(nullptr);
}

awaitable<result<std::shared_ptr<const access>>> api::authenticate() {
  auto with = co_await credentials_.current();
  if (with) {
    auto admitted = co_await binding_.admit(*with);
    if (admitted)
      co_return with;
    if (admitted.error().code == ec::forbidden)
      credentials_.reject(*with);
    co_return fail(in_context(std::move(admitted).error()));
  }
  auto why = in_context(std::move(with).error());
  // A missing key file must not read as a missing pod.
  if (why.code == ec::not_found)
    why.code = ec::forbidden;
  co_return fail(std::move(why));
}

awaitable<bool> api::try_again(attempts& made, std::shared_ptr<const access> with,
                               const result<http::response>& reply) {
  if (reply && reply->status == 401 && !std::exchange(made.renewed, true)) {
    credentials_.reject(with);
    const auto renewed = co_await credentials_.current();
    // If there are none, the next attempt says why.
    co_return !renewed || !(*renewed)->proves_same_as(*with);
  }
  const auto pause = pause_after(reply, ++made.count);
  if (made.count >= attempts_for(reply, made.is_stream) ||
      std::chrono::steady_clock::now() + pause > made.last_start)
    co_return false;
  co_await io::sleep_for(pause);
  co_return true;
}

awaitable<result<std::string>> api::call(std::string method, std::string path, std::string body) {
  const auto slots = slots_;
  const auto slot = co_await slots->acquire();
  bool may_have_acted = false;
  failure why;
  for (attempts made;;) {
    const auto with = co_await authenticate();
    if (!with) {
      why = with.error();
      break;
    }
    auto request = (*with)->request(method, path);
    request.body = body;
    if (!body.empty())
      request.headers.push_back(
          {"Content-Type", method == "PATCH" ? "application/merge-patch+json" : "application/json"});
    auto reply = co_await http_->send(std::move(request));
    if (reply && reply->status / 100 == 2) {
      binding_.answered(*with);
      co_return std::move(reply->body);
    }
    why = reply ? refusal(*reply) : in_context(reply.error());
    may_have_acted |= reply ? reply->status >= 500 && method != "GET" : why.code == ec::outcome_unknown;
    if (!co_await try_again(made, *with, reply))
      break;
  }
  // That the object is gone, or is there already, settles what an earlier attempt did.
  if (may_have_acted && why.code != ec::not_found && why.code != ec::conflict)
    why.code = ec::outcome_unknown;
  co_return fail(std::move(why));
}

awaitable<result<void>> api::for_each_page(std::string path,
                                           std::function<result<std::string>(std::string_view)> take) {
  path += fmt::format("{}limit={}", path.contains('?') ? '&' : '?', page_size);
  for (std::string from;;) {
    ALOFT_CO_LET(text, co_await call("GET", path + from));
    ALOFT_CO_LET(next_page, take(text));
    if (next_page.empty())
      co_return result<void>{};
    from = "&continue=" + percent_encode(next_page);
  }
}

awaitable<result<http::reply_stream>> api::stream(std::string path, flow kind, duration head_timeout) {
  for (attempts made{.is_stream = true};;) {
    ALOFT_CO_LET(with, co_await authenticate());
    auto request = with->request("GET", path);
    request.compressed &= kind == flow::bulk;
    request.timeout = head_timeout;
    auto body = http_->stream(std::move(request));
    auto reply = co_await body.head();
    if (!reply)
      co_return fail(in_context(std::move(reply).error()));
    if (reply->status == 200)
      co_return body;
    while (reply->body.size() < max_refusal_body_bytes) {
      const auto more = (co_await body.read(5s)).value_or("");
      if (more.empty())
        break;
      reply->body += more;
    }
    if (!co_await try_again(made, with, reply))
      co_return fail(refusal(*reply));
  }
}

awaitable<result<http::websocket_reply>> api::upgrade(std::string path, std::string protocols) {
  for (attempts made{.is_stream = true};;) {
    ALOFT_CO_LET(with, co_await authenticate());
    auto request = with->request("GET", path);
    request.headers.push_back({"Sec-WebSocket-Protocol", protocols});
    auto opened = co_await http::open_websocket(*http_, std::move(request));
    if (!opened)
      co_return fail(in_context(std::move(opened).error()));
    if (opened->socket)
      co_return opened;
    const result<http::response> reply = std::move(opened->reply);
    if (!co_await try_again(made, with, reply))
      co_return fail(refusal(*reply));
  }
}

} // namespace aloft::kubernetes
