#include "provision/json_driver/client.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "provision/cloud/just.hpp"
#include "provision/json_driver/key_files.hpp"

namespace aloft::json_driver {
namespace {

awaitable<result<std::vector<std::string>>> add_key(const description& facts, client::key_source source,
                                                    io::http::request& request) {
  ALOFT_CO_LET(key, co_await source());
  request.headers.push_back({facts.keys.header, facts.keys.prefix + key.secret});
  std::vector secrets{std::move(key.secret)};
  const auto body = json_value::parse(request.body).value_or(json_value{});
  for (const auto& path : facts.secret_fields) {
    // As it stands in the JSON of a refusal.
    const auto written = json_string(body.at(path).text());
    secrets.push_back(written.substr(1, written.size() - 2));
  }
  co_return secrets;
}

/// To a caller, `not_found` would say that a machine is gone, or that the cloud is not set up.
std::unexpected<failure> as_silence(failure why) {
  if (why.code == ec::not_found || why.code == ec::outcome_unknown)
    why.code = ec::unavailable;
  return fail(std::move(why));
}

} // namespace

client::client(const description& facts, const std::shared_ptr<cloud::vendor>& cloud,
               std::shared_ptr<cloud::pacer> pace, key_source key, bool hurries)
    : facts_{facts},
      key_{key},
      hurries_{hurries},
      api_{cloud, std::move(pace), facts.refusals,
           [&facts, key = std::move(key)](io::http::request& request) {
             return add_key(facts, key, request);
           }} {}

awaitable<result<cloud::call>> client::call_for(std::string purpose, order wanted, std::string id) const {
  if (wanted.path.contains("{scope}")) {
    ALOFT_CO_LET(key, co_await key_());
    replace_all(wanted.path, "{scope}", percent_encode(key.scope));
  }
  replace_all(wanted.path, "{id}", percent_encode(id));
  const auto pattern = wanted.body;
  for (const auto& [name, value] : pattern.members())
    if (value.text() == "{id}")
      wanted.body.set(name, id);
  auto made = cloud::json_call(std::move(purpose), wanted.method, facts_.base_url + wanted.path, wanted.body);
  if (!wanted.limit.empty())
    made.limits.push_back(wanted.limit);
  made.limits.push_back(facts_.limits.front().name);
  if (hurries_) {
    made.tries = 1;
    made.request.timeout = 10s;
  }
  co_return made;
}

awaitable<result<json_value>> client::send(std::string purpose, order wanted, std::string id) {
  ALOFT_CO_LET(call, co_await call_for(std::move(purpose), std::move(wanted), std::move(id)));
  co_return co_await api_.send(std::move(call));
}

awaitable<result<json_value>> client::send_once(std::string purpose, order wanted,
                                                std::function<awaitable<result<void>>()> before_sending) {
  ALOFT_CO_LET(call, co_await call_for(std::move(purpose), std::move(wanted), ""));
  call.request.repeatable = false;
  // Giving up early would leave its outcome in doubt, which takes longer still.
  call.request.timeout = 2min;
  call.before_sending = std::move(before_sending);
  co_return co_await api_.send(std::move(call));
}

awaitable<result<client::items>> client::list(std::string purpose, listing wanted) {
  items found;
  json_value previous;
  std::set<std::string> asked;
  for (auto next = wanted.first; std::cmp_less(found.pages, cloud::most_pages);) {
    const auto reply = co_await send(purpose, next);
    if (!reply)
      co_return as_silence(reply.error());
    const auto& listed = reply->at(wanted.items);
    if (!listed.is_list() && !(wanted.omits_empty_list && *reply == json_value::object({})))
      co_return unreadable(purpose, "it has no list");
    if (!listed.items().empty() && listed == previous) {
      // A bare list promises no more, so a server that ignores the page's number has said all.
      if (reply->is_list())
        co_return found;
      co_return unreadable(purpose, "the same page comes again");
    }
    previous = listed;
    std::ranges::copy(listed.items(), std::back_inserter(found.all));
    ++found.pages;
    const auto query = wanted.next == nullptr
                           ? ""
                           : wanted.next({*reply, found.pages, listed.items().size(), found.all.size()});
    if (query.empty() && !wanted.more.empty() && reply->at(wanted.more).is_true())
      co_return unreadable(purpose, "it promises another page, and does not say where");
    if (query.empty())
      co_return found;
    if (!asked.insert(query).second)
      co_return unreadable(purpose, "its pages go round in a circle");
    next.path = wanted.first.path + (wanted.first.path.contains('?') ? '&' : '?') + query;
  }
  co_return unreadable(purpose, "its pages do not end");
}

awaitable<result<std::string>> client::ask(std::string purpose, question wanted, std::string id) {
  ALOFT_CO_LET(reply, co_await send(purpose, std::move(wanted.ask), std::move(id)));
  if (reply.at(wanted.answer).text().empty())
    co_return unreadable(purpose, "it has no " + wanted.answer);
  co_return reply.at(wanted.answer).text();
}

std::unexpected<failure> client::unreadable(std::string_view purpose, std::string_view flaw) const {
  return fail(ec::unavailable, fmt::format("cannot read {}'s reply to the call to {}: {}",
                                           facts_.display_name, purpose, flaw));
}

keyring::keyring(const description& facts, std::shared_ptr<cloud::vendor> cloud)
    : cloud::keyring{std::move(cloud), facts.mark && !facts.account_id ? facts.mark->noun : ""},
      facts_{facts} {}

client keyring::client_for(std::string fingerprint, bool hurries) {
  return {facts_, vendor(), pacer(),
          [this, fingerprint = std::move(fingerprint)] { return key_for(fingerprint); }, hurries};
}

result<cloud::api_key> keyring::read_key() const {
  return find_key(facts_);
}

awaitable<result<std::vector<std::string>>> keyring::fetch_marks(cloud::api_key key) {
  client any_account{facts_, vendor(), pacer(), [&] { return cloud::just(key); }, true};
  const auto purpose = "name the account of the API key in " + key.source;
  if (facts_.account_id) {
    const auto id = co_await any_account.ask(purpose, *facts_.account_id);
    if (!id)
      co_return as_silence(id.error());
    co_return std::vector{*id};
  }
  if (!facts_.mark)
    co_return std::vector{key.scope};
  ALOFT_CO_LET(marks, co_await any_account.list(purpose, facts_.mark->all));
  std::vector<std::string> names;
  for (const auto& one : marks.all)
    names.push_back(one.at(facts_.mark->name).text());
  co_return names;
}

std::shared_ptr<cloud::pacer> keyring::pacer() {
  if (!pacer_) {
    cloud::rate_limits limits;
    for (const auto& [name, burst, interval] : facts_.limits)
      limits[name] = {burst, interval};
    pacer_ = std::make_shared<cloud::pacer>(*vendor(), "api", limits);
  }
  return pacer_;
}

} // namespace aloft::json_driver
