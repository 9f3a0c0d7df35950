#include "provision/cloud/access_tokens.hpp"

#include <algorithm>

#include "provision/cloud/credential_files.hpp"
#include "provision/cloud/just.hpp"
#include "provision/cloud/signing.hpp"

namespace aloft::cloud {
namespace {

constexpr duration refusal_life = 3s;
/// For a slow call, and a clock that differs from the vendor's.
constexpr duration margin = 5min;
constexpr int usual_life_seconds = 600;

constexpr refusal_rule token_rules[] = {{meaning::bad_credentials, 400}, {meaning::bad_credentials, 404}};

std::optional<complaint> token_complaint(int status, const json_value& body) {
  return complaint_at(status, body, {"error", "code"}, {"error_description", "message", "error.message"});
}

} // namespace

access_tokens::access_tokens(std::shared_ptr<vendor> cloud, std::string_view remedy)
    : vendor_{std::move(cloud)}, remedy_{remedy} {}

awaitable<result<std::string>> access_tokens::get(std::string credentials,
                                                  std::function<result<token_request>()> make) {
  std::erase_if(entries_, [](const auto& one) {
    return now() > one.second->good_until && one.second.use_count() == 1;
  });
  const auto kept = entries_.try_emplace(sha256(credentials), std::make_shared<entry>()).first->second;
  if (now() < kept->good_until)
    co_return kept->token;
  co_return co_await kept->fetching.run(fetch(kept, std::move(make)));
}

void access_tokens::forget_all() {
  for (const auto& [hash, kept] : entries_)
    if (kept->token)
      kept->good_until = {};
}

awaitable<result<std::string>> access_tokens::fetch(std::shared_ptr<entry> kept,
                                                    std::function<result<token_request>()> make) {
  ALOFT_CO_LET(request, make());
  if (!pacer_)
    pacer_ = std::make_shared<pacer>(*vendor_, "tokens", rate_limits{});
  json_api server{vendor_, pacer_, {token_complaint, token_rules, remedy_}, [&](io::http::request& /*call*/) {
                    return just(request.secrets);
                  }};
  auto wanted = json_call("give an access token", "POST", request.url);
  wanted.request.body = form_text(request.form);
  wanted.request.headers.push_back({"Content-Type", "application/x-www-form-urlencoded"});
  wanted.request.timeout = 10s;
  wanted.tries = 2;
  const auto reply = co_await server.send(std::move(wanted));
  // Whatever became of this call, the one that needs the token was never sent.
  if (!reply && reply.error().code != ec::forbidden)
    co_return fail(ec::unavailable, reply.error().message, reply.error().hint);
  if (!reply) {
    kept->good_until = now() + refusal_life;
    co_return kept->token = fail(reply.error());
  }
  const auto& token = (*reply)["access_token"].text();
  if (!fits_a_header(token))
    co_return fail(ec::unavailable, vendor_->display_name() + " gave no access token");
  const duration life = std::chrono::seconds{(*reply)["expires_in"].integer().value_or(usual_life_seconds)};
  kept->good_until = now() + std::max(life - margin, life / 2);
  co_return kept->token = token;
}

} // namespace aloft::cloud
