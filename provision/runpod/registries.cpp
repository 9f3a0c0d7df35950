#include "provision/runpod/registries.hpp"

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "provision/cloud/node_labels.hpp"
#include "provision/runpod/pod_json.hpp"

namespace aloft::runpod {
namespace {

using namespace json_driver;

constexpr size_t digest_bytes = 4;

json_driver::listing all_logins() {
  return paged("/registries", "registries");
}

order add_login(const std::string& name, const registry_login& login) {
  return {"POST", "/registries",
          json_value::object({{"name", name}, {"username", login.username}, {"password", login.password}})};
}

order add_mark(const std::string& name, const admission& /*daemon*/) {
  return add_login(name, {.username = "aloft", .password = "this-is-only-a-mark"});
}

} // namespace

mark_kind registry_mark() {
  return {.noun = "registry login", .all = all_logins(), .add = add_mark};
}

registries::registries(client& account, const provider_context& context)
    : account_{account}, context_{context}, prefix_{cloud::name_prefix(context.owner) + "login-"} {}

awaitable<result<std::string>> registries::store(cluster_id cluster, registry_login login) {
  // A stored login cannot be read or changed, so one with a new password needs a new name.
  const auto digest =
      context_.derive_secret(fmt::format("runpod login {} {}", login.username, login.password));
  const auto name = fmt::format("{}{}-{}", prefix_, cluster.text, to_hex(digest.substr(0, digest_bytes)));
  ALOFT_CO_LET(known, co_await account_.list("list the registry logins", all_logins()));
  for (const auto& one : known.all)
    if (one["name"].text() == name && !one["id"].text().empty())
      co_return one["id"].text();
  ALOFT_CO_LET(made, co_await account_.send_once("store a registry login", add_login(name, login)));
  if (made["id"].text().empty())
    co_return fail(ec::outcome_unknown, "the new registry login has no id");
  co_return made["id"].text();
}

awaitable<result<std::vector<shared_object>>> registries::list() {
  ALOFT_CO_LET(known, co_await account_.list("list the registry logins", all_logins()));
  std::vector<shared_object> ours;
  for (const auto& one : known.all)
    if (const auto& name = one["name"].text(); name.starts_with(prefix_))
      ours.push_back({"registry-login",
                      one["id"].text(),
                      name,
                      {name.substr(prefix_.size(), name.find('-', prefix_.size()) - prefix_.size())}});
  co_return ours;
}

awaitable<result<deletion>> registries::release(cluster_id cluster) {
  ALOFT_CO_LET(known, co_await list());
  std::erase_if(known, [&](const shared_object& one) { return one.cluster_id != cluster; });
  const order remove{"DELETE", "/registries/{id}"};
  for (const auto& one : known)
    if (const auto sent = co_await account_.send("delete a registry login", remove, one.id);
        !sent && sent.error().code != ec::not_found)
      co_return fail(sent.error());
  co_return known.empty() ? deletion::complete : deletion::under_way;
}

} // namespace aloft::runpod
