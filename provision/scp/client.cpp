#include "provision/scp/client.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "os/system.hpp"

namespace aloft::scp {
namespace {

constexpr auto any_call = "calls";
/// SCP publishes no limit, so this is only good manners.
constexpr cloud::rate call_rate{20, 100ms};
/// What the vendor's own client asks for.
constexpr auto page_size = "10000";
constexpr int most_readings = 3;
constexpr std::chrono::minutes longest_vigil{5};

using enum cloud::meaning;

/// Only the first wording is known. The guesses come after the statuses that must not be taken for a clear
/// no.
constexpr cloud::refusal_rule refusal_rules[] = {
    {.meaning = conflict, .words = "There is an ongoing request"},
    {bad_credentials, 401},
    {throttled, 429},
    {troubled, 500},
    {troubled, 502},
    {troubled, 503},
    {troubled, 504},
    {.meaning = over_quota, .words = "quota"},
    {.meaning = no_capacity, .words = "capacity"},
    {.meaning = no_capacity, .words = "not enough resource"},
    {.meaning = no_capacity, .words = "insufficient resource"},
    {invalid, 409},
};

std::optional<cloud::complaint> find_complaint(int status, const json_value& body) {
  return cloud::complaint_at(status, body, {"code"}, {"message"});
}

constexpr cloud::refusals wording{find_complaint, refusal_rules, credential_remedy};

awaitable<result<credentials>> credentials_of(std::shared_ptr<cloud::vendor> scp, std::string fingerprint) {
  auto found = co_await load_credentials(std::move(scp));
  // `not_found` would say that what the call is about does not exist.
  if (!found)
    found.error().code = ec::forbidden;
  else if (found->fingerprint() != fingerprint)
    co_return fail({ec::forbidden, fmt::format("{} now names another account's project", credential_file),
                    "put back the project_id of the launch, with any key of that project", reach::account});
  co_return found;
}

awaitable<result<std::vector<std::string>>> authorize(std::shared_ptr<cloud::vendor> scp,
                                                      std::string fingerprint, io::http::request& request) {
  ALOFT_CO_LET(keys, co_await credentials_of(std::move(scp), std::move(fingerprint)));
  keys.sign(request, os::now());
  co_return std::vector{keys.access_key, keys.secret_key};
}

/// A search may match a part of a name, and not every field that is searched by is listed.
bool contradicts(const json_value& item, const filters& wanted) {
  return std::ranges::any_of(wanted, [&](const auto& filter) {
    return !item[filter.first].is_null() && item[filter.first].text() != filter.second;
  });
}

} // namespace

std::string collection::path_of(const std::string& id) const {
  return path + '/' + percent_encode(id);
}

awaitable<result<void>> vigil::pause() {
  if (cloud::now() > began_at_ + longest_vigil)
    co_return fail(ec::failed, fmt::format("SCP did not {} within {} minutes", goal_, longest_vigil.count()),
                   "see in SCP's console what holds it up");
  co_await io::sleep_for(backoff(++pauses_, 100ms, 5s));
  co_return result<void>{};
}

bool has_contents(const json_value& reply) {
  return reply["contents"].is_list() || (reply["contents"].is_null() && reply["totalCount"].integer() == 0);
}

cloud::call call_to(std::string purpose, std::string method, std::string_view path, const json_value& body) {
  auto made = cloud::json_call(std::move(purpose), std::move(method),
                               fmt::format("https://openapi.samsungsdscloud.com{}", path), body);
  made.request.repeatable = made.request.method != "POST";
  // Refusals are told apart by their words.
  made.request.headers.push_back({"X-Cmp-Language", "en-US"});
  made.limits = {any_call};
  return made;
}

awaitable<result<credentials>> load_credentials(std::shared_ptr<cloud::vendor> scp) {
  co_return co_await scp->context().loop.offload([] { return read_credentials(); });
}

client::client(const std::shared_ptr<cloud::vendor>& scp, const std::string& fingerprint)
    : vendor_{scp},
      fingerprint_{fingerprint},
      api_{scp, std::make_shared<cloud::pacer>(*scp, fingerprint, cloud::rate_limits{{any_call, call_rate}}),
           wording,
           [scp, fingerprint](io::http::request& request) { return authorize(scp, fingerprint, request); }} {}

awaitable<result<std::string>> client::project_id() {
  ALOFT_CO_LET(keys, co_await credentials_of(vendor_, fingerprint_));
  co_return keys.project_id;
}

awaitable<result<json_value>> client::send(cloud::call wanted) {
  return api_.send(std::move(wanted));
}

awaitable<result<json_value>> client::send_when_free(cloud::call wanted) {
  vigil watch{"become free to " + wanted.purpose};
  while (true) {
    auto reply = co_await send(wanted);
    if (reply || reply.error().code != ec::conflict)
      co_return reply;
    ALOFT_CO_TRY(co_await watch.pause());
  }
}

awaitable<result<json_value>> client::send_about(collection kind, std::vector<std::string> ids,
                                                 cloud::call wanted) {
  auto reply = co_await send(std::move(wanted));
  if (reply || reply.error().code != ec::forbidden)
    co_return reply;
  const auto listed = co_await list(kind);
  // Unless the listing is refused too, it is not known to be the key's fault.
  if (!listed)
    co_return fail(listed.error().code == ec::forbidden ? reply.error() : listed.error());
  for (const auto& id : ids)
    if (std::ranges::none_of(*listed, [&](const json_value& item) { return kind.id_of(item) == id; }))
      co_return fail(ec::not_found, fmt::format("SCP no longer has the {} {}", kind.noun, printable(id)));
  co_return reply;
}

awaitable<result<std::optional<std::vector<json_value>>>> client::read_pages(const collection& kind,
                                                                             const filters& wanted) {
  std::vector<json_value> items;
  std::set<std::string> ids;
  std::optional<int> total;
  for (int page = 0; !total || std::cmp_less(items.size(), *total); ++page) {
    auto query = wanted;
    query.emplace_back("page", std::to_string(page));
    query.emplace_back("size", page_size);
    ALOFT_CO_LET(reply, co_await send(call_to(fmt::format("list the {}s", kind.noun), "GET",
                                              kind.path + '?' + cloud::form_text(query))));
    const auto count = reply["totalCount"].integer();
    const auto contents = reply["contents"].items();
    if (!count || *count < 0 || !has_contents(reply) ||
        std::ranges::any_of(contents, [&](const auto& item) { return kind.id_of(item).empty(); }))
      co_return fail(ec::unavailable, fmt::format("SCP's list of {}s lacks a field", kind.noun));
    if (total.value_or(*count) != *count || (contents.empty() && *count > 0))
      co_return std::nullopt;
    total = count;
    for (const auto& item : contents) {
      if (!ids.insert(kind.id_of(item)).second)
        co_return std::nullopt;
      items.push_back(item);
    }
  }
  co_return items;
}

awaitable<result<std::vector<json_value>>> client::list(collection kind, filters wanted) {
  for (int reading = 0; reading < most_readings; ++reading) {
    auto pages = co_await read_pages(kind, wanted);
    if (!pages && (pages.error().code == ec::not_found || pages.error().code == ec::conflict))
      pages.error().code = ec::unavailable;
    ALOFT_CO_LET(items, std::move(pages));
    if (items) {
      std::erase_if(*items, [&](const json_value& item) {
        return contradicts(item, wanted) || kind.state_of(item) == "DELETED";
      });
      co_return std::move(*items);
    }
  }
  co_return fail(ec::unavailable, fmt::format("the pages of SCP's list of {}s do not add up", kind.noun));
}

awaitable<result<std::string>> client::obtain(collection kind, filters wanted, json_value body) {
  vigil watch{fmt::format("get the {} ready", kind.noun)};
  for (bool was_ordered = false;;) {
    ALOFT_CO_LET(found, co_await list(kind, wanted));
    for (const auto& item : found)
      if (kind.is_ready(item))
        co_return kind.id_of(item);
    if (!found.empty() && kind.state_of(found.front()) == "ERROR")
      co_return fail({ec::failed, fmt::format("SCP has failed to make the {}", kind.noun),
                      "see why in SCP's console, and delete it if it is still there", reach::region});
    if (found.empty() && !std::exchange(was_ordered, true))
      ALOFT_CO_TRY(co_await send_when_free(call_to("make the " + kind.noun, "POST", kind.create_path, body)));
    ALOFT_CO_TRY(co_await watch.pause());
  }
}

} // namespace aloft::scp
