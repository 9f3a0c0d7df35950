#include "provision/vsphere/client.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "provision/cloud/api.hpp"

namespace aloft::vsphere {
namespace {

constexpr int most_readings = 3;

/// What cannot be read is reported within a success, which would pass for a vCenter with no machines.
result<void> check_root(const std::vector<managed_object>& all, const reference& folder,
                        std::string_view purpose) {
  const auto root = std::ranges::find(all, folder, &managed_object::self);
  if (root == all.end())
    return fail(ec::unavailable, fmt::format("vSphere shows no inventory for the call to {}", purpose));
  if (root->missing.empty())
    return {};
  auto why = failure_of(root->missing.begin()->second, purpose);
  if (why.code != ec::forbidden)
    why.code = ec::unavailable;
  return fail(std::move(why));
}

} // namespace

awaitable<result<element>> client::call(std::string purpose, element method, effect kind) const {
  return session_.call(fingerprint_, std::move(purpose), std::move(method), kind);
}

awaitable<result<result<std::vector<managed_object>>>> client::read_pages(std::string purpose,
                                                                          property_query query) const {
  using objects = result<std::vector<managed_object>>;
  const auto broken_off = [](failure why) { return result<objects>{std::in_place, fail(std::move(why))}; };
  ALOFT_CO_LET(as, co_await session_.current());
  ALOFT_CO_LET(page, co_await call(purpose, retrieval(as.property_collector, query), effect::reads));
  auto all = objects_in(page);
  for (size_t pages = 1; !page["token"].text.empty(); ++pages) {
    auto method = method_call("ContinueRetrievePropertiesEx", as.property_collector,
                              {field("token", page["token"].text)});
    // A token is good for one call, and only in the session that was given it.
    auto next = co_await call(purpose, std::move(method), effect::once);
    if (!next && next.error().code == ec::forbidden)
      co_return fail(next.error());
    if (!next)
      co_return broken_off(next.error());
    if (!(*next)["objects"])
      co_return broken_off({ec::unavailable, "a page that it promised is empty"});
    if (pages > cloud::most_pages)
      co_return fail(ec::unavailable, fmt::format("vSphere's answer to the call to {} has no end", purpose));
    page = std::move(*next);
    std::ranges::move(objects_in(page), std::back_inserter(all));
  }
  co_return result<objects>{std::in_place, std::move(all)};
}

awaitable<result<std::vector<managed_object>>> client::retrieve(std::string purpose,
                                                                property_query query) const {
  ALOFT_CO_LET(as, co_await session_.current());
  const bool is_whole = query.roots.empty();
  if (is_whole)
    query.roots = {as.root_folder};
  for (int reading = 1;; ++reading) {
    ALOFT_CO_LET(all, co_await read_pages(purpose, query));
    if (all && is_whole)
      ALOFT_CO_TRY(check_root(*all, as.root_folder, purpose));
    if (all)
      co_return std::move(*all);
    if (reading == most_readings)
      co_return fail(ec::unavailable, fmt::format("vSphere broke off its answer to the call to {}: {}",
                                                  purpose, all.error().message));
  }
}

awaitable<result<managed_object>> client::properties_of(std::string purpose, reference object,
                                                        std::vector<std::string> paths) const {
  property_query query{{object}, {{object.type, std::move(paths)}}};
  ALOFT_CO_LET(found, co_await retrieve(purpose, std::move(query)));
  if (found.empty())
    co_return fail(failure_of({"ManagedObjectNotFound"}, purpose));
  if (!found.front().missing.empty())
    co_return fail(failure_of(found.front().missing.begin()->second, purpose));
  co_return std::move(found.front());
}

awaitable<result<std::optional<reference>>> client::find_machine(reference folder, std::string name) const {
  ALOFT_CO_LET(as, co_await session_.current());
  auto method = method_call("FindChild", as.search_index, {field("entity", folder), field("name", name)});
  ALOFT_CO_LET(child, co_await call("look for " + name, std::move(method), effect::reads));
  co_return child.reference_type == "VirtualMachine" ? std::optional{child.target()} : std::nullopt;
}

awaitable<result<element>> client::run_task(std::string purpose, element method, effect kind,
                                            duration patience) const {
  ALOFT_CO_LET(task, co_await call(purpose, std::move(method), kind));
  const auto deadline = cloud::now() + patience;
  for (int polls = 1; cloud::now() < deadline; ++polls) {
    const auto seen = co_await properties_of("follow the task to " + purpose, task.target(), {"info"});
    if (!seen)
      co_return fail(ec::outcome_unknown, seen.error().message, seen.error().hint);
    const auto& info = (*seen)["info"];
    if (info["state"].text == "success")
      co_return info["result"];
    if (info["state"].text == "error")
      co_return fail(failure_of(fault_within(info["error"]), purpose));
    co_await io::sleep_for(backoff(polls, 100ms, 2s));
  }
  co_return fail(ec::outcome_unknown, fmt::format("vSphere's task to {} has not ended yet", purpose));
}

} // namespace aloft::vsphere
