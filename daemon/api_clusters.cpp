#include <fmt/core.h>

#include "core/api/details.hpp"
#include "core/api/submission.hpp"
#include "core/base/text.hpp"
#include "core/cluster/admission.hpp"
#include "core/cluster/nodes.hpp"
#include "core/cluster/views.hpp"
#include "daemon/api.hpp"

namespace aloft::daemon {
namespace {

result<std::optional<job_record>> job_named(const storage::records& records, const cluster_id& cluster,
                                            const std::string& text) {
  if (text == "latest") {
    ALOFT_LET(newest, records.jobs(cluster, 1));
    return newest.empty() ? std::nullopt : std::optional{std::move(newest.front())};
  }
  const auto id = parse_number<job_id>(text);
  if (!id)
    return fail(ec::invalid, fmt::format("{} is not the number of a job", quote(text)));
  return *id > 0 ? records.find_job(cluster, *id) : std::nullopt;
}

} // namespace

awaitable<result<std::vector<actors::summary_ptr>>> find_clusters(services& daemon,
                                                                  actors::cluster_filter filter) {
  return daemon.ask<std::vector<actors::summary_ptr>>(
      [&daemon, filter = std::move(filter)](auto done) { daemon.control->find_clusters(filter, done); });
}

awaitable<result<actors::summary_ptr>> find_live_cluster(services& daemon, std::string name) {
  ALOFT_CO_LET(found, co_await find_clusters(daemon, {.names = {std::move(name)}, .by = {.is_admin = true}}));
  co_return found.empty() ? nullptr : found.front();
}

awaitable<result<cluster_id>> find_cluster(api_call& call) {
  const auto& name = call.arguments.at(0);
  ALOFT_CO_TRY(api::check_cluster_name(name));
  const auto pinned = call.parameter("cluster_id");
  ALOFT_CO_LET(live, co_await find_live_cluster(call.daemon, name));
  if (live && call.by.may_see(live->owner) && (!pinned || *pinned == live->id.text))
    co_return live->id;
  const auto& records = call.daemon.state.records();
  ALOFT_CO_LET(past, pinned ? records.past_cluster({*pinned}) : records.past_cluster_named(name, call.by));
  if (past && past->name == name && call.by.may_see(past->owner))
    co_return past->id;
  co_return fail(live && !call.by.may_see(live->owner) ? not_your_cluster(name) : no_such_cluster(name));
}

awaitable<result<actors::summary_ptr>> find_own_cluster(api_call& call) {
  const auto& name = call.arguments.at(0);
  ALOFT_CO_TRY(api::check_cluster_name(name));
  ALOFT_CO_LET(live, co_await find_live_cluster(call.daemon, name));
  if (!live || !call.by.may_see(live->owner))
    co_return fail(live ? not_your_cluster(name) : no_such_cluster(name));
  co_return live;
}

awaitable<result<job_in_cluster>> find_job(api_call& call) {
  ALOFT_CO_LET(cluster, co_await find_cluster(call));
  const auto& name = call.arguments.at(0);
  const auto& which = call.arguments.at(1);
  ALOFT_CO_LET(job, job_named(call.daemon.state.records(), cluster, which));
  if (!job)
    co_return fail(
        ec::not_found,
        fmt::format("cluster {} has no {}", quote(name), which == "latest" ? "jobs" : "job " + which),
        fmt::format("`aloftctl queue {}` lists its jobs", name));
  co_return job_in_cluster{std::move(cluster), name, std::move(*job)};
}

api_reply list_clusters(api_call& call) {
  ALOFT_CO_LET(all_users, call.flag("all_users"));
  ALOFT_CO_LET(refresh, call.flag("refresh"));
  const actors::cluster_filter filter{call.parameters("name"), call.by, all_users};
  if (refresh)
    ALOFT_CO_TRY(co_await call.daemon.ask<bool>(
        [&](auto done) { call.daemon.control->refresh(filter, [done] { done(true); }); }));
  ALOFT_CO_LET(found, co_await find_clusters(call.daemon, filter));
  std::string json = "[";
  json.reserve(found.empty() ? 0 : 2 * found.size() * found.front()->json.size());
  for (const auto& summary : found)
    json.append(json.size() > 1 ? "," : "").append(summary->json);
  json += ']';
  co_return co_await call.http.reply(200, std::move(json));
}

api_reply get_cluster(api_call& call) {
  ALOFT_CO_LET(cluster, co_await find_own_cluster(call));
  ALOFT_CO_LET(record, call.daemon.state.records().find_cluster(cluster->id));
  api::cluster_detail detail{cluster->id, cluster->view};
  for (const auto& one : record.value().nodes)
    detail.nodes.push_back({one.name, aloft::role_of(detail.nodes.size()), std::string{name_of(one.phase)},
                            unless_empty(one.reason), unless_empty(one.outer_address()),
                            unless_empty(one.instance_id)});
  co_return co_await call.reply(detail);
}

api_reply list_endpoints(api_call& call) {
  ALOFT_CO_LET(cluster, co_await find_own_cluster(call));
  const auto& view = cluster->view;
  if (cluster->nodes.empty() || cluster->nodes.front().name.empty())
    co_return fail(
        ec::conflict,
        fmt::format("cluster {} is {}: {}", quote(view.name), name_of(view.state), view.reason.value_or("")),
        "it has endpoints while its head node is up");
  auto& host = call.daemon.providers.of(cluster->offer.account);
  ALOFT_CO_LET(endpoints,
               co_await host.endpoints({cluster->id, cluster->offer, cluster->open_ports,
                                        view.head_address.value_or(""), cluster->nodes.front().name}));
  co_return co_await call.reply(endpoints);
}

api_reply list_jobs(api_call& call) {
  ALOFT_CO_LET(cluster, co_await find_cluster(call));
  ALOFT_CO_LET(json, co_await call.daemon.loop.offload([&]() -> result<std::string> {
    ALOFT_LET(jobs, call.daemon.state.records().jobs(cluster, SIZE_MAX));
    std::vector<api::job> views;
    for (const auto& job : jobs)
      views.push_back(view_of(job, call.arguments.at(0)));
    return to_json(views);
  }));
  co_return co_await call.http.reply(200, std::move(json));
}

api_reply get_job(api_call& call) {
  ALOFT_CO_LET(found, co_await find_job(call));
  co_return co_await call.reply(view_of(found.job, found.cluster_name));
}

api_reply get_job_task(api_call& call) {
  ALOFT_CO_LET(found, co_await find_job(call));
  ALOFT_CO_LET(work, call.daemon.state.records().find_work(found.cluster, found.job.id));
  if (!work)
    co_return fail(ec::not_found,
                   fmt::format("job {} has ended, so its task has been deleted", found.job.id));
  api::job_task task{work->setup, work->run};
  for (const auto& [name, value] : work->variables)
    task.variables.push_back(name);
  for (const auto& files : work->files)
    task.files.push_back(files.target);
  for (const auto& bucket : work->buckets)
    task.files.push_back(bucket.target);
  conceal(task.files, work->secrets_in_paths);
  co_return co_await call.reply(task);
}

} // namespace aloft::daemon
