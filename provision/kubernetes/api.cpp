#include "provision/kubernetes/api.hpp"

#include <algorithm>
#include <iterator>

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

http::request make_request(const access& with, std::string method, const std::string& path) {
  http::request made{
      .method = std::move(method), .url = with.server + path, .headers = with.headers, .route = with.route};
  made.headers.push_back({"Accept", "application/json"});
  return made;
}

api_status status_of(const http::response& reply) {
  return from_json<api_status>(reply.body).value_or(api_status{});
}

/// How many attempts an outcome deserves in all.
int attempts_for(const result<http::response>& reply) {
  if (!reply)
    return reply.error().code == ec::unavailable || reply.error().code == ec::outcome_unknown ? 2 : 1;
  // Creates that meet on a ResourceQuota's counters get a Conflict.
  if (reply->status == 429 || (reply->status == 409 && status_of(*reply).reason == "Conflict"))
    return 12;
  return reply->status >= 500 ? 4 : 1;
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

api::api(io::event_loop& loop, std::shared_ptr<http::client> http, std::shared_ptr<kubeconfig_cache> config,
         account where)
    : http_{std::move(http)},
      where_{std::move(where)},
      credentials_{loop, std::move(config), where_.name},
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

awaitable<result<std::shared_ptr<const access>>> api::authenticate() {
  auto with = co_await credentials_.current();
  if (with)
    co_return with;
  auto why = in_context(std::move(with).error());
  // A missing key file must not read as a missing pod.
  if (why.code == ec::not_found)
    why.code = ec::forbidden;
  co_return fail(std::move(why));
}

awaitable<result<std::string>> api::call(std::string method, std::string path, std::string body) {
  const auto slots = slots_;
  const auto slot = co_await slots->acquire();
  const auto last_start = std::chrono::steady_clock::now() + retry_period;
  bool renewed = false;
  bool may_have_acted = false;
  failure why;
  for (int attempt = 1;; ++attempt) {
    const auto with = co_await authenticate();
    if (!with) {
      why = with.error();
      break;
    }
    auto request = make_request(**with, method, path);
    request.body = body;
    if (!body.empty())
      request.headers.push_back({"Content-Type", "application/json"});
    auto reply = co_await http_->send(std::move(request));
    if (reply && reply->status / 100 == 2)
      co_return std::move(reply->body);
    why = reply ? refusal(*reply) : in_context(reply.error());
    may_have_acted |= reply ? reply->status >= 500 && method != "GET" : why.code == ec::outcome_unknown;
    if (reply && reply->status == 401 && !std::exchange(renewed, true)) {
      credentials_.reject(*with);
      continue;
    }
    const auto pause = pause_after(reply, attempt);
    if (attempt >= attempts_for(reply) || std::chrono::steady_clock::now() + pause > last_start)
      break;
    co_await io::sleep_for(pause);
  }
  // That the object is gone, or is there already, settles what an earlier attempt did.
  if (may_have_acted && why.code != ec::not_found && why.code != ec::conflict)
    why.code = ec::outcome_unknown;
  co_return fail(std::move(why));
}

template <class Item>
awaitable<result<listing<Item>>> api::list(std::string path) {
  path += fmt::format("{}limit={}", path.contains('?') ? '&' : '?', page_size);
  listing<Item> all;
  do {
    const auto from = all.next_page.empty() ? "" : "&continue=" + percent_encode(all.next_page);
    ALOFT_CO_LET(text, co_await call("GET", path + from));
    ALOFT_CO_LET(page, read_listing<Item>(text));
    std::move(page.items.begin(), page.items.end(), std::back_inserter(all.items));
    all.resource_version = std::move(page.resource_version);
    all.next_page = std::move(page.next_page);
  } while (!all.next_page.empty());
  co_return all;
}

template awaitable<result<listing<pod>>> api::list(std::string);
template awaitable<result<listing<node>>> api::list(std::string);
template awaitable<result<listing<event>>> api::list(std::string);

awaitable<result<http::reply_stream>> api::stream(std::string path) {
  for (bool renewed = false;; renewed = true) {
    ALOFT_CO_LET(with, co_await authenticate());
    auto body = http_->stream(make_request(*with, "GET", path));
    auto reply = co_await body.head();
    if (!reply)
      co_return fail(in_context(std::move(reply).error()));
    if (reply->status == 200)
      co_return body;
    reply->body = (co_await body.read(5s)).value_or("");
    if (reply->status != 401 || renewed)
      co_return fail(refusal(*reply));
    credentials_.reject(with);
  }
}

awaitable<result<http::websocket_reply>> api::upgrade(std::string path, std::string protocols) {
  for (bool renewed = false;; renewed = true) {
    ALOFT_CO_LET(with, co_await authenticate());
    auto request = make_request(*with, "GET", path);
    request.headers.push_back({"Sec-WebSocket-Protocol", protocols});
    auto opened = co_await http::open_websocket(*http_, std::move(request));
    if (!opened)
      co_return fail(in_context(std::move(opened).error()));
    if (opened->socket)
      co_return opened;
    if (opened->reply.status != 401 || renewed)
      co_return fail(refusal(opened->reply));
    credentials_.reject(with);
  }
}

} // namespace aloft::kubernetes
