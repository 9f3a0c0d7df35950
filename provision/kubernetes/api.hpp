#pragma once

#include "core/cluster/offer.hpp"
#include "io/http/websocket.hpp"
#include "provision/kubernetes/credentials.hpp"
#include "provision/kubernetes/objects.hpp"

namespace aloft::kubernetes {

/// One context's API server, as seen from one namespace. Paths start with a slash and may have a query.
///
/// A refusal carries the server's own message. `not_found` means that the API server itself said so, and
/// `outcome_unknown` that some attempt may have had its effect.
class api {
public:
  api(io::event_loop& loop, std::shared_ptr<io::http::client> http, std::shared_ptr<kubeconfig_cache> config,
      account where);

  const account& where() const { return where_; }

  /// The path of a core resource in our namespace, such as `pods`.
  std::string path_of(std::string_view resource) const;
  std::string path_of_pod(std::string_view name) const;

  /// Yields the body of a 2xx reply. It renews refused credentials and retries what may pass, so the call
  /// must be safe to repeat.
  awaitable<result<std::string>> call(std::string method, std::string path, std::string body = {});

  template <class Reply>
  awaitable<result<Reply>> read(std::string method, std::string path, std::string body = {}) {
    ALOFT_CO_LET(text, co_await call(std::move(method), std::move(path), std::move(body)));
    auto reply = from_json<Reply>(text);
    if (!reply)
      co_return fail(ec::outcome_unknown, "cannot read the API server's reply: " + reply.error().message);
    co_return reply;
  }

  /// All pages, as of one instant. For pod, node and event.
  template <class Item>
  awaitable<result<listing<Item>>> list(std::string path);

  /// A GET whose body is yet to come.
  awaitable<result<io::http::reply_stream>> stream(std::string path);

  awaitable<result<io::http::websocket_reply>> upgrade(std::string path, std::string protocols);

private:
  awaitable<result<std::shared_ptr<const access>>> authenticate();
  failure in_context(failure why) const;
  failure refusal(const io::http::response& reply) const;

  std::shared_ptr<io::http::client> http_;
  account where_;
  credentials credentials_;
  /// Shared with the calls, which may be destroyed after this object when the daemon stops.
  std::shared_ptr<io::semaphore> slots_;
};

} // namespace aloft::kubernetes
