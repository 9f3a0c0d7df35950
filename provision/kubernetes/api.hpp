#pragma once

#include <functional>
#include <iterator>

#include "core/cluster/offer.hpp"
#include "io/http/websocket.hpp"
#include "provision/kubernetes/credentials.hpp"
#include "provision/kubernetes/objects.hpp"
#include "provision/kubernetes/server_binding.hpp"

namespace aloft::kubernetes {

/// Whether it is a 403, and not a 401 or a credential plugin's failure, which a new login cures at any
/// moment.
inline bool is_missing_right(const failure& why) {
  return why.code == ec::forbidden && why.extent != reach::account;
}

/// One context's API server, as seen from one namespace. Paths start with a slash and may have a query.
///
/// A refusal carries the server's own message. `not_found` means that the API server itself said so, and
/// `outcome_unknown` that some attempt may have had its effect.
class api {
public:
  /// `notes` is a directory for server_binding.
  api(io::event_loop& loop, std::shared_ptr<io::http::client> http, std::shared_ptr<kubeconfig_cache> config,
      account where, const std::string& notes = {});

  const account& where() const { return where_; }

  /// The path of a core resource in our namespace, such as `pods`.
  std::string path_of(std::string_view resource) const;
  std::string path_of_pod(std::string_view name) const;

  /// Yields the body of a 2xx reply. It renews refused credentials and retries what may pass, so the call
  /// must be safe to repeat. The body of a PATCH is a JSON merge patch.
  awaitable<result<std::string>> call(std::string method, std::string path, std::string body = {});

  template <class Reply>
  awaitable<result<Reply>> read(std::string method, std::string path, std::string body = {}) {
    ALOFT_CO_LET(text, co_await call(std::move(method), std::move(path), std::move(body)));
    auto reply = from_json<Reply>(text);
    if (!reply)
      co_return fail(ec::outcome_unknown, "cannot read the API server's reply: " + reply.error().message);
    co_return reply;
  }

  /// All pages, as of one instant. For an Item that objects.hpp lacks, include read_listing.hpp.
  template <class Item>
  awaitable<result<listing<Item>>> list(std::string path) {
    listing<Item> all;
    ALOFT_CO_TRY(
        co_await for_each_page(std::move(path), [&all](std::string_view text) -> result<std::string> {
          ALOFT_LET(page, read_listing<Item>(text));
          std::move(page.items.begin(), page.items.end(), std::back_inserter(all.items));
          all.resource_version = std::move(page.resource_version);
          return std::move(page.next_page);
        }));
    co_return all;
  }

  enum class flow : bool { live, bulk };

  /// A GET whose body is yet to come. A bulk one may be compressed.
  awaitable<result<io::http::reply_stream>> stream(std::string path, flow kind = flow::live,
                                                   duration head_timeout = 30s);

  awaitable<result<io::http::websocket_reply>> upgrade(std::string path, std::string protocols);

  /// The same object until the kubeconfig changes; null while it cannot be read.
  awaitable<std::shared_ptr<const kubeconfig>> configuration();

  /// Names the context, and rules all of it out.
  failure in_context(failure why) const;

private:
  struct attempts;

  /// `take` reads a page, and yields the token of the next.
  awaitable<result<void>> for_each_page(std::string path,
                                        std::function<result<std::string>(std::string_view)> take);
  awaitable<result<std::shared_ptr<const access>>> authenticate();
  /// Whether a call that has failed so is worth another attempt, which is due when this returns.
  awaitable<bool> try_again(attempts& made, std::shared_ptr<const access> with,
                            const result<io::http::response>& reply);
  failure refusal(const io::http::response& reply) const;

  std::shared_ptr<io::http::client> http_;
  account where_;
  credentials credentials_;
  server_binding binding_;
  /// Shared with the calls, which may be destroyed after this object when the daemon stops.
  std::shared_ptr<io::semaphore> slots_;
};

} // namespace aloft::kubernetes
