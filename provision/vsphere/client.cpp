#include "provision/vsphere/client.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "provision/cloud/api.hpp"

namespace aloft::vsphere {

awaitable<result<element>> client::call(std::string purpose, element method, effect kind) const {
  return session_.call(fingerprint_, std::move(purpose), std::move(method), kind);
}

awaitable<result<std::vector<managed_object>>> client::retrieve(std::string purpose,
                                                                property_query query) const {
  ALOFT_CO_LET(as, co_await session_.current());
  const bool is_whole = query.roots.empty();
  if (is_whole)
    query.roots = {as.root_folder};
  std::vector<managed_object> all;
  auto method = retrieval(as.property_collector, query);
  size_t pages = 0;
  for (std::string token;;) {
    ALOFT_CO_LET(page, co_await call(purpose, std::move(method), effect::reads));
    std::ranges::move(objects_in(page), std::back_inserter(all));
    // Each page that is promised has an object.
    if (!token.empty() && (!page["objects"] || ++pages > cloud::most_pages))
      co_return fail(ec::unavailable, fmt::format("vSphere broke off its answer to the call to {}", purpose));
    token = page["token"].text;
    if (token.empty())
      break;
    method = method_call("ContinueRetrievePropertiesEx", as.property_collector, {field("token", token)});
  }
  if (is_whole && std::ranges::count(all, as.root_folder, &managed_object::self) == 0)
    co_return fail(ec::unavailable, fmt::format("vSphere shows no inventory for the call to {}", purpose));
  co_return all;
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
