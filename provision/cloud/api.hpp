#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "provision/cloud/excerpt.hpp"
#include "provision/cloud/pacer.hpp"
#include "provision/cloud/vendor.hpp"

namespace aloft::cloud {

/// Against a listing that never ends, which would hold up every deletion that waits for it.
constexpr size_t most_pages = 2000;

/// What a reply says of sending its call again.
enum class verdict {
  /// It is the vendor's own answer, be that a success or a refusal. The caller reads it.
  answered,
  /// Nothing was done, because calls come too fast.
  throttled,
  /// The vendor has a fault that should pass, and may have acted.
  troubled,
  /// It is not in the vendor's form, like a proxy's page or a broken body. It says nothing of what exists.
  foreign,
};

struct reading {
  cloud::verdict verdict = verdict::answered;
  /// The vendor's code and words, if it is `throttled` or `troubled`.
  std::string complaint;
};

/// How one cloud's calls are signed, and its replies told apart.
class dialect {
public:
  virtual ~dialect() = default;

  /// Adds the credentials to a request whose URL is final, anew for each sending and after a long wait.
  /// Returns the secrets that a refusal might echo.
  virtual awaitable<result<std::vector<std::string>>> authorize(io::http::request& request) = 0;

  /// A status of 429 that is `foreign` counts as `throttled`.
  virtual reading read(const io::http::response& reply) const = 0;
};

struct call {
  /// For messages: `list the instances`, or the vendor's name for the call.
  std::string purpose;
  /// With the vendor's own URL. Clear `repeatable` if a second sending could do the thing twice, or if a
  /// refusal would be taken to mean that nothing was made.
  io::http::request request;
  /// The pacer's limits that it counts against. Throttling pauses the first, so put the narrowest there.
  std::vector<std::string> limits;
  /// How often it is sent at most.
  int tries = 4;
  /// Runs before each sending, once the limits allow it. A failure ends the call.
  std::function<awaitable<result<void>>()> before_sending;
};

/// Calls one account of a cloud, within its rate limits and at `<cloud>.endpoint`.
class api {
public:
  api(std::shared_ptr<vendor> cloud, std::shared_ptr<pacer> pace, std::shared_ptr<dialect> speech);

  /// Yields a reply that is `answered`; if that is not a success, with the secrets blanked out of its body.
  /// A call that was throttled or never sent is tried again, and so is any that is `repeatable`.
  ///
  /// Else it fails as `authorize` did; with `unavailable` if nothing was changed; or with `outcome_unknown`.
  /// After a sending that may have acted, a refusal of the next still comes back as an answer, and hides the
  /// doubt. So a create is not `repeatable` even with an idempotency key: the key keeps an accepted repeat
  /// from acting twice, but a repeat can be refused before the key is looked at, as for an expired token.
  awaitable<result<io::http::response>> send(call wanted);

private:
  struct miss;
  awaitable<std::expected<io::http::response, miss>> send_once(const call& wanted);

  std::shared_ptr<vendor> vendor_;
  std::shared_ptr<pacer> pacer_;
  std::shared_ptr<dialect> dialect_;
};

/// What Retry-After asks for at that time, in seconds or by a date.
std::optional<duration> pause_asked_by(const io::http::response& reply, timestamp time);

} // namespace aloft::cloud
