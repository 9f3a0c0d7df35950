#include "provision/azure/client.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "provision/azure/errors.hpp"

namespace aloft::azure {
namespace {

constexpr std::string_view manager_host = "management.azure.com";
constexpr duration least_poll_pause = 1s;

const cloud::rate_limits limits = {{"reads", {250, 40ms}},
                                   {"writes", {200, 100ms}},
                                   {"deletes", {200, 100ms}},
                                   {"machine-lists", {900, 200ms}}};

cloud::call call_to(std::string purpose, const std::string& method, std::string_view target,
                    const json_value& body = {}) {
  auto made =
      cloud::json_call(std::move(purpose), method, fmt::format("https://{}{}", manager_host, target), body);
  if (method == "GET" && target.contains("/virtualMachines?"))
    made.limits.emplace_back("machine-lists");
  made.limits.emplace_back(method == "GET" ? "reads" : method == "DELETE" ? "deletes" : "writes");
  return made;
}

/// The path and query of a link, if it is the Resource Manager's or one of its regional hosts'.
std::optional<std::string> own_target(std::string_view link) {
  const auto url = io::http::parse_url(std::string{link});
  if (!url || !url->secure || !url->target.starts_with('/'))
    return std::nullopt;
  const auto host = '.' + to_lower(url->host);
  return host.ends_with(fmt::format(".{}", manager_host)) ? std::optional{url->target} : std::nullopt;
}

std::unexpected<failure> malformed(std::string_view purpose, std::string_view flaw) {
  return fail(ec::unavailable, fmt::format("Azure's answer to the call to {} {}", purpose, flaw));
}

} // namespace

client::client(const std::shared_ptr<cloud::vendor>& cloud, std::shared_ptr<keyring> keys,
               std::string subscription)
    : keys_{std::move(keys)},
      subscription_{std::move(subscription)},
      api_{cloud, std::make_shared<cloud::pacer>(*cloud, subscription_, limits), wording(),
           [this](io::http::request& request) { return authorize(request); }} {}

awaitable<result<std::vector<std::string>>> client::authorize(io::http::request& request) {
  ALOFT_CO_LET(token, co_await keys_->token_for(subscription_));
  request.headers.push_back({"Authorization", "Bearer " + token});
  co_return std::vector{token};
}

awaitable<result<cloud::json_reply>> client::exchange(cloud::call wanted) {
  auto reply = co_await api_.exchange(wanted);
  // A token can end before its time. Azure's codes for that all have these words.
  if (reply || reply.error().code != ec::forbidden || !reply.error().message.contains("AuthenticationToken"))
    co_return reply;
  keys_->forget_tokens();
  co_return co_await api_.exchange(std::move(wanted));
}

awaitable<result<cloud::json_reply>> client::send(arm_call wanted) {
  wanted.query.emplace_back("api-version", wanted.version);
  auto made =
      call_to(wanted.purpose, wanted.method, wanted.path + '?' + cloud::form_text(wanted.query), wanted.body);
  made.request.repeatable = wanted.is_repeatable;
  return exchange(std::move(made));
}

awaitable<result<std::optional<json_value>>> client::send_if_there(arm_call wanted) {
  auto reply = co_await send(std::move(wanted));
  if (!reply && reply.error().code == ec::not_found)
    co_return std::nullopt;
  ALOFT_CO_TRY(reply);
  co_return std::optional{std::move(reply->body)};
}

awaitable<result<std::vector<json_value>>> client::list(arm_call wanted) {
  std::vector<json_value> all;
  std::set<std::string> followed;
  auto page = co_await send(wanted);
  if (!page && page.error().code == ec::not_found && page.error().message.contains("ResourceGroupNotFound"))
    co_return all;
  while (page) {
    const auto& items = page->body["value"];
    if (!items.is_list() ||
        std::ranges::any_of(items.items(), [](const json_value& one) { return one["id"].text().empty(); }))
      co_return malformed(wanted.purpose, "is not a list of resources");
    all.insert(all.end(), items.items().begin(), items.items().end());
    const auto& link = page->body["nextLink"].text();
    if (link.empty())
      co_return all;
    const auto next = own_target(link);
    if (!next)
      co_return malformed(wanted.purpose, "goes on at a host that is not Azure's");
    if (!followed.insert(*next).second || followed.size() > cloud::most_pages)
      co_return malformed(wanted.purpose, "has pages that go round in a circle");
    page = co_await exchange(call_to(wanted.purpose, "GET", *next));
  }
  co_return fail(page.error());
}

awaitable<result<bool>> client::follow(cloud::json_reply begun, std::string purpose, duration patience) {
  const auto link = begun.head.header("Azure-AsyncOperation");
  if (!link || begun.body.at("properties.provisioningState").text() == "Succeeded")
    co_return begun.head.status != 202;
  const auto target = own_target(*link);
  const auto deadline = cloud::now() + patience;
  auto pause = begun.head.retry_after().value_or(0s);
  while (target && cloud::now() + pause < deadline) {
    co_await io::sleep_for(pause);
    const auto polled = co_await exchange(call_to("follow an operation", "GET", *target));
    // That says nothing of the operation.
    if (!polled)
      break;
    const auto& status = polled->body["status"].text();
    if (status == "Succeeded")
      co_return true;
    if (status == "Failed" || status == "Canceled") {
      const auto& error = polled->body["error"];
      const auto& code = error["code"].text();
      co_return fail(
          wording().failure_of({0, code.empty() ? status : code, error["message"].text()}, "Azure", purpose));
    }
    pause = std::max(polled->head.retry_after().value_or(least_poll_pause), least_poll_pause);
  }
  co_return false;
}

} // namespace aloft::azure
