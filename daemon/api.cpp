#include "daemon/api.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/config/workspaces.hpp"
#include "os/system.hpp"

namespace aloft::daemon {
namespace {

constexpr size_t longest_audited_text = 500;
constexpr duration keep_alive_interval = 15s;

/// The least that a caller must be. Past that, each handler checks the owner and the workspace of its target.
enum class open_to {
  anyone,  // No token is needed.
  viewers, // It shows how things stand.
  owners,  // It shows what a job was given or printed, which may hold secrets, so viewers get only their own.
  users,
  admins
};
using enum open_to;

struct route {
  std::string_view method;
  std::string_view path;
  api_reply (*serve)(api_call&);
  open_to least;
  /// The query's parameters, separated by spaces.
  std::string_view parameters = {};
  /// What refusals call it. If the method is not GET, it is also what the audit trail does.
  std::string_view action = {};
  /// Then the path stays out of the audit trail, and the handler says what it named.
  bool path_may_hold_secret = false;
};

constexpr route routes[] = {
    {"GET", "healthz", get_health, anyone},
    {"GET", "metrics", get_metrics, viewers},
    {"GET", "dashboard", get_dashboard_file, anyone},
    {"GET", "dashboard/*", get_dashboard_file, anyone},
    {"GET", "v1/daemon", get_daemon, viewers},
    {"POST", "v1/daemon/stop", stop_daemon, admins, "", "stop the daemon"},
    {"POST", "v1/daemon/resume", resume_daemon, admins, "", "resume the daemon"},
    {"POST", "v1/daemon/backups", send_backup, admins, "", "back up the state"},
    {"GET", "v1/identity", get_identity, viewers},
    {"GET", "v1/users", list_users, viewers},
    {"PUT", "v1/users/*", put_user, admins, "", "add or change a user"},
    {"DELETE", "v1/users/*", delete_user, admins, "", "remove a user"},
    {"GET", "v1/tokens", list_tokens, viewers, "all_users"},
    {"POST", "v1/tokens", issue_token, viewers, "", "make a token"},
    {"DELETE", "v1/tokens/*", revoke_token, viewers, "", "revoke a token", true},
    {"POST", "v1/tickets", issue_ticket, viewers, "", "open the dashboard"},
    {"POST", "v1/sessions", open_session, anyone},
    {"GET", "v1/audit", list_audit, viewers, "before limit user"},
    {"GET", "v1/config", get_config, admins, "", "read the config"},
    {"PUT", "v1/config", put_config, admins, "dry_run", "change the config"},
    {"GET", "v1/workspaces", list_workspaces, viewers},
    {"PUT", "v1/workspaces/*", put_workspace, admins, "", "add or change a workspace"},
    {"DELETE", "v1/workspaces/*", delete_workspace, admins, "version", "remove a workspace"},
    {"POST", "v1/checks", check_providers, viewers},
    {"POST", "v1/uploads/missing", find_missing_uploads, users},
    {"POST", "v1/uploads", receive_upload, users},
    {"POST", "v1/plans", make_plan, users, "catalogs count_free"},
    {"GET", "v1/requests", list_requests, viewers, "all_users limit"},
    {"PUT", "v1/requests/*", put_request, users, "", "make a request"},
    {"GET", "v1/requests/*", get_request, viewers, "follow"},
    {"GET", "v1/clusters", list_clusters, viewers, "all_users name refresh"},
    {"GET", "v1/clusters/*", get_cluster, viewers},
    {"GET", "v1/clusters/*/jobs", list_jobs, viewers, "cluster_id"},
    {"GET", "v1/clusters/*/jobs/*", get_job, viewers, "cluster_id"},
    {"GET", "v1/clusters/*/jobs/*/task", get_job_task, owners, "cluster_id"},
    {"GET", "v1/clusters/*/jobs/*/logs", get_logs, owners, "cluster_id follow from tail"},
    {"GET", "v1/clusters/*/endpoints", list_endpoints, owners},
    {"POST", "v1/clusters/*/channels", open_channel, users, "rank", "connect to a cluster"},
    {"GET", "v1/clusters/*/journal", get_journal, owners, "cluster_id after boot_logs"},
    {"POST", "v1/submissions/plans", plan_submission, users, "catalogs count_free"},
    {"PUT", "v1/submissions/*", put_submission, users, "", "submit managed jobs"},
    {"GET", "v1/jobs", list_managed_jobs, viewers, "all_users limit name skip_finished"},
    {"GET", "v1/jobs/*", get_managed_job, viewers, "follow"},
    {"POST", "v1/jobs/cancellations", cancel_managed_jobs, users, "", "cancel managed jobs"},
    {"GET", "v1/pools", list_pools, viewers, "all_users"},
    {"PUT", "v1/pools/*", apply_pool, users, "", "apply a pool"},
    {"DELETE", "v1/pools/*", delete_pool, users, "", "take a pool down"},
    {"GET", "v1/events", list_events, viewers, "after all_users cluster follow job kind limit name"},
    {"GET", "v1/costs", list_costs, viewers, "all_users days"},
    {"GET", "v1/strays", list_strays, admins, "infra workspace", "look for strays, which have no owner"},
    {"POST", "v1/strays/deletions", delete_strays, admins, "infra workspace", "delete strays"},
    {"GET", "v1/gpus", list_gpus, viewers, "infra workspace"},
    {"GET", "v1/prices", list_prices, viewers, "accelerator count infra all_regions workspace"},
    {"GET", "v1/sightings", list_sightings, viewers, "infra workspace"},
    {"GET", "v1/buckets", list_buckets, viewers, "name"},
    {"DELETE", "v1/buckets/*", delete_bucket, admins, "url purge", "delete a bucket", true},
    {"GET", "v1/volumes", list_volumes, viewers, "all_users name refresh"},
    {"POST", "v1/volumes", apply_volume, users, "", "apply a volume"},
    {"DELETE", "v1/volumes/*", delete_volume, users, "id purge", "delete a volume"},
};

/// What stands for the route's stars, if the request is for this route.
std::optional<std::vector<std::string>> match(const route& one, const http_request& request) {
  const auto pattern = split(one.path, '/');
  if (one.method != request.method || pattern.size() != request.path.size())
    return std::nullopt;
  std::vector<std::string> arguments;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == "*")
      arguments.push_back(request.path[i]);
    else if (pattern[i] != request.path[i])
      return std::nullopt;
  }
  return arguments;
}

result<void> check_parameters(const route& one, const http_request& request) {
  const auto known = split(one.parameters, ' ');
  for (const auto& [name, value] : request.query)
    if (std::ranges::find(known, name) == known.end())
      return fail(ec::invalid, fmt::format("unknown parameter {}", quote(name)),
                  fmt::format("this route takes: {}", one.parameters.empty() ? "none" : one.parameters));
  return {};
}

result<void> check_role(const route& one, const caller& by) {
  if (one.least == admins && !by.is_admin)
    return fail(ec::forbidden, fmt::format("only an admin can {}", one.action),
                "`aloftctl users` shows your role, and an admin can change it");
  if (one.least == users && by.is_viewer)
    return fail(ec::forbidden, fmt::format("{} is a viewer, and can change nothing", quote(by.who.name)),
                "an admin can change that with `aloftctl users add NAME --role user`");
  return {};
}

bool has_lost_rights(const caller& was, const caller& is) {
  return !is.is_admin &&
         (was.is_admin || !std::ranges::includes(is.watched_workspaces, was.watched_workspaces) ||
          !std::ranges::includes(was.closed_workspaces, is.closed_workspaces) ||
          !std::ranges::includes(is.shared_workspaces, was.shared_workspaces));
}

/// For a caller who is known, unless the route is open to anyone.
awaitable<result<void>> serve(const route& one, api_call& call) {
  if (!one.action.empty() && one.method != "GET")
    call.announce(one.action, one.path_may_hold_secret ? "" : join(call.arguments, "/"));
  ALOFT_CO_TRY(call.daemon.users.check_not_removed(call.by.who));
  ALOFT_CO_TRY(check_role(one, call.by));
  ALOFT_CO_TRY(check_parameters(one, call.http.request()));
  if (one.least == owners)
    call.by.watched_workspaces.clear();
  co_return co_await one.serve(call);
}

awaitable<result<void>> admit_and_serve(const route& one, api_call& call) {
  auto& daemon = call.daemon;
  const auto& request = call.http.request();
  std::shared_ptr<void> watch;
  if (!request.peer_uid && one.least != anyone) {
    auto token = daemon.tokens.check(request.authorization);
    if (!token) {
      ALOFT_CO_TRY(co_await call.http.refuse(401, token.error()));
      co_return fail(token.error());
    }
    watch = daemon.tokens.watch(token->view.id, &call, [&call] { call.http.hang_up(); });
    call.token = std::move(*token);
  }
  if (request.peer_uid || call.token) {
    call.http.welcome();
    const auto uid = call.token ? call.token->uid : *request.peer_uid;
    // Ahead of the audit trail, so that a flood writes nothing.
    if (one.serve != get_health)
      ALOFT_CO_TRY(daemon.request_rates.admit(
          uid, daemon.rules.current()->settings.daemon.requests_per_second, cloud::now()));
    call.by = co_await daemon.users.of(uid);
  }
  auto outcome = co_await serve(one, call);
  call.conclude(outcome);
  co_return outcome;
}

} // namespace

awaitable<result<void>> handle(services& daemon, exchange& http) {
  const auto& request = http.request();
  if (!request.peer_uid)
    ALOFT_CO_TRY(daemon.listener.check_site(request));
  for (const auto& one : routes) {
    if (auto arguments = match(one, request)) {
      api_call call{daemon, http, {.who = {.uid = UINT32_MAX}}, std::move(*arguments)};
      auto outcome = co_await admit_and_serve(one, call);
      ++daemon.calls_served[{fmt::format("{} /{}", one.method, one.path),
                             outcome ? "ok" : name_of(outcome.error().code)}];
      co_return outcome;
    }
  }
  co_return fail(
      ec::not_found,
      fmt::format("there is no route {} /{}", printable(request.method), printable(join(request.path, "/"))),
      request.path.empty() ? "the dashboard is at /dashboard/"
                           : "openapi.yaml lists the routes; a newer client may need a newer daemon");
}

void api_call::announce(std::string_view action, std::string target) {
  if (!audited)
    audited = {
        {os::now(), by.who.name, by.who.uid,
         token ? fmt::format("token {} from {}", token->view.id, http.request().peer_address) : "socket"},
        ++daemon.audit_serial};
  auto& [entry, serial] = *audited;
  entry.action = action;
  entry.target = std::move(target).substr(0, longest_audited_text);
  daemon.control->store({storage::access_records::stage(entry, serial)}, {});
}

void api_call::conclude(const result<void>& outcome) {
  if (!audited)
    return;
  auto [entry, serial] = *std::exchange(audited, std::nullopt);
  entry.outcome = outcome ? "ok" : outcome.error().message.substr(0, longest_audited_text);
  daemon.control->store({storage::access_records::stage(entry, serial)}, [] {});
}

awaitable<result<config>> api_call::chosen_config() {
  std::vector<source_file> layers;
  if (const auto name = parameter("workspace"))
    layers.push_back(workspace_choice(*name));
  return daemon.config_for(by, std::move(layers));
}

std::vector<std::string> api_call::parameters(const std::string& name) const {
  std::vector<std::string> values;
  for (auto [at, end] = http.request().query.equal_range(name); at != end; ++at)
    values.push_back(at->second);
  return values;
}

std::optional<std::string> api_call::parameter(const std::string& name) const {
  auto values = parameters(name);
  return values.empty() ? std::nullopt : std::optional{std::move(values.back())};
}

result<bool> api_call::flag(const std::string& name) const {
  const auto value = parameter(name).value_or("false");
  if (value != "true" && value != "false")
    return fail(ec::invalid, fmt::format("{} must be true or false, not {}", name, quote(value)));
  return value == "true";
}

result<std::optional<size_t>> api_call::number(const std::string& name) const {
  const auto text = parameter(name);
  const auto value = text ? parse_number<size_t>(*text) : std::nullopt;
  if (text && !value)
    return fail(ec::invalid, fmt::format("{} must be a whole number, not {}", name, quote(*text)));
  return value;
}

awaitable<result<std::string>> api_call::read_body(size_t limit_bytes) const {
  std::string body;
  while (body.size() <= limit_bytes) {
    ALOFT_CO_LET(piece, co_await http.read());
    if (piece.empty())
      co_return body;
    body += piece;
  }
  co_return fail(ec::too_large,
                 fmt::format("the request is larger than the limit of {:g} MiB",
                             static_cast<double>(limit_bytes) / (1 << 20)),
                 "send large data as files, in a workdir or a mount");
}

awaitable<result<void>> api_call::await_change(bulletin::subscription& changes) {
  // By the clock, since a busy cluster changes all the time with nothing to tell this client.
  do {
    if (keep_alive_at && os::now() >= *keep_alive_at)
      ALOFT_CO_TRY(co_await http.stream("\n"));
    if (!keep_alive_at || os::now() >= *keep_alive_at)
      keep_alive_at = os::now() + keep_alive_interval;
    if (token && token->view.expires_at <= os::now())
      co_return fail(ec::forbidden, "the token has expired");
  } while (!co_await changes.next(*keep_alive_at - os::now()));
  // What a stream shows was settled by the rights of its start, so the client must ask again.
  if (const auto now_is = co_await daemon.users.of(by.who.uid); has_lost_rights(by, now_is))
    co_return fail(ec::unavailable, "the caller's rights have changed");
  co_return result<void>{};
}

} // namespace aloft::daemon
