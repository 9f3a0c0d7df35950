#include "provision/nebius/session.hpp"

#include <set>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "os/system.hpp"

namespace aloft::nebius {
namespace {

/// Nebius publishes no limits. This one smooths bursts, and lets a Retry-After hold back all calls.
constexpr auto all_calls = "calls";
constexpr cloud::rate modest_rate{50, 20ms};
constexpr auto page_size = "100";

result<cloud::token_request> exchange_for(const credentials& who) {
  ALOFT_LET(assertion, who.assertion(os::now()));
  return cloud::token_request{"https://auth.eu.nebius.com/oauth2/token/exchange",
                              {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                               {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
                               {"subject_token", assertion},
                               {"subject_token_type", "urn:ietf:params:oauth:token-type:jwt"}},
                              {assertion}};
}

void add_if_usable(std::vector<project_place>& found, const json_value& project) {
  const auto& state = project.at("status.containerState").text();
  const auto& region = project.at("status.region").text();
  if (!region.empty() && (state.empty() || state == "ACTIVE"))
    add_once(found, project_place{id_of(project), region});
}

} // namespace

session::session(const provider_context& context)
    : vendor_{std::make_shared<cloud::vendor>(context, provider_name, vendor_name)},
      pacer_{std::make_shared<cloud::pacer>(*vendor_, "api", cloud::rate_limits{{all_calls, modest_rate}})},
      tokens_{vendor_, remedy} {}

session::session(const session& usual, std::string key_file)
    : vendor_{usual.vendor_},
      pacer_{usual.pacer_},
      tokens_{vendor_, remedy},
      key_file_{std::move(key_file)} {}

awaitable<result<credentials>> session::current_credentials() {
  return vendor_->context().loop.offload(
      [path = key_file_] { return path.empty() ? load_credentials() : load_credentials(path); });
}

awaitable<result<std::vector<std::string>>> session::authorize(credentials who, io::http::request& request) {
  auto token = who.token;
  if (token.empty()) {
    const auto holder = who.fingerprint();
    const auto exchanged = co_await tokens_.get(holder, [&who] { return exchange_for(who); });
    if (exchanged) {
      last_token_ = *exchanged;
      last_holder_ = holder;
    } else if (exchanged.error().code != ec::forbidden || holder != last_holder_) {
      co_return fail(exchanged.error());
    }
    // A token may outlive its key, and can then still end a bill.
    token = last_token_;
  }
  request.headers.push_back({"Authorization", "Bearer " + token});
  co_return std::vector{token};
}

awaitable<result<json_value>> session::send(credentials who, cloud::call wanted) {
  cloud::json_api api{vendor_, pacer_, wording(),
                      [this, &who](io::http::request& request) { return authorize(who, request); }};
  wanted.limits = {all_calls};
  auto reply = co_await api.send(wanted);
  if (reply || reply.error().code != ec::forbidden || lacks_right(reply.error()))
    co_return reply;
  if (!who.token.empty()) {
    reply.error().hint = fmt::format("renew {}, or remove it and {}", who.source, remedy);
    co_return reply;
  }
  // The token may have been revoked before its time.
  tokens_.forget_all();
  co_return co_await api.send(std::move(wanted));
}

awaitable<result<std::vector<json_value>>> session::list(credentials who, collection kind,
                                                         std::string parent_id) {
  const auto purpose = fmt::format("list the {}s", kind.noun);
  std::vector<json_value> all;
  std::set<std::string> tokens_seen;
  std::string token;
  do {
    auto query = '?' + cloud::form_text({{"parentId", parent_id}, {"pageSize", page_size}});
    if (!token.empty())
      query += "&pageToken=" + percent_encode(token);
    ALOFT_CO_LET(page, co_await send(who, cloud::json_call(purpose, "GET", kind.url(query))));
    token = page["nextPageToken"].text();
    if (!is_a_page(page) || !tokens_seen.insert(token).second || tokens_seen.size() > cloud::most_pages)
      co_return fail(ec::unavailable, fmt::format("Nebius's listing of {}s is damaged", kind.noun));
    const auto items = page["items"].items();
    all.insert(all.end(), items.begin(), items.end());
  } while (!token.empty());
  co_return all;
}

awaitable<result<json_value>> session::describe_project(credentials who, std::string id) {
  co_return co_await descriptions_.get(key{who.fingerprint(), id}, fetch_project(who, id));
}

awaitable<result<json_value>> session::fetch_project(credentials who, std::string id) {
  auto project =
      co_await send(who, cloud::json_call("show the project", "GET", projects.url('/' + percent_encode(id))));
  if (!project && (lacks_right(project.error()) || project.error().code == ec::not_found))
    co_return fail({ec::forbidden,
                    fmt::format("{} is of an account that cannot see the project {}", who.source, quote(id)),
                    "use credentials of that project's tenant, with the role editor", reach::region});
  if (project && id_of(*project) != id)
    co_return fail(ec::unavailable, "Nebius's description of the project is damaged");
  co_return project;
}

awaitable<result<std::vector<project_place>>> session::find_projects(credentials who, std::string tenant_id) {
  ALOFT_CO_LET(profile, co_await send(who, cloud::json_call("say who is calling", "GET", profiles.url())));
  std::vector<project_place> found;
  if (const auto& home = profile.at("serviceAccountProfile.info.metadata.parentId").text(); !home.empty()) {
    // A service account need not have any right in the project that holds it.
    const auto project = co_await describe_project(who, home);
    if (!project && !lacks_right(project.error()))
      co_return fail(project.error());
    if (project && tenant_id.empty())
      tenant_id = project->at("metadata.parentId").text();
    if (project && tenant_id == project->at("metadata.parentId").text())
      add_if_usable(found, *project);
  }
  if (const auto tenants = profile.at("userProfile.tenants").items();
      tenant_id.empty() && tenants.size() == 1)
    tenant_id = tenants.front()["tenantId"].text();
  if (tenant_id.empty())
    co_return found;
  const auto listed = co_await list(who, projects, tenant_id);
  if (!listed && !lacks_right(listed.error()))
    co_return fail(listed.error());
  for (const auto& project : listed.value_or(std::vector<json_value>{}))
    add_if_usable(found, project);
  co_return found;
}

awaitable<result<std::vector<project_place>>> session::known_projects(credentials who,
                                                                      std::string tenant_id) {
  co_return co_await projects_.get(key{who.fingerprint(), tenant_id}, find_projects(who, tenant_id));
}

} // namespace aloft::nebius
