#include "daemon/job_planner.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/base/text.hpp"
#include "core/config/workspaces.hpp"
#include "core/json/value.hpp"
#include "core/managed/steering.hpp"
#include "core/managed/terms.hpp"
#include "core/optimizer/pipeline.hpp"
#include "os/system.hpp"
#include "provision/registered_rules.hpp"
#include "provision/registry.hpp"
#include "storage/managed_records.hpp"

namespace aloft::daemon {
namespace {

/// For a plan. No cluster can have this name, so none is mistaken for the job's.
constexpr const char* no_cluster = "a managed job";

purpose purpose_of(managed::role role) {
  return role == managed::role::own_cluster ? purpose::managed
         : role == managed::role::on_worker ? purpose::pooled
                                            : purpose::worker;
}

result<pipeline> load_file(task_input input, const managed::run_plan& wanted, const source_file& own_config) {
  for (const auto& [name, value] : wanted.parameters)
    input.envs[name] = value;
  return load_pipeline(registered_rules(), input, purpose_of(wanted.role), own_config);
}

awaitable<result<pipeline>> load_now(services& daemon, task_input input, managed::run_plan wanted) {
  co_return co_await daemon.loop.offload([&]() -> result<pipeline> {
    return load_file(std::move(input), wanted, daemon.rules.refresh()->file);
  });
}

/// The script runs on the daemon's machine, with its rights.
result<std::optional<std::string>> callbacks_of(const pipeline& file, const caller& by) {
  if (std::ranges::none_of(file.tasks, [](const auto& one) { return one.task.event_callback.has_value(); }))
    return std::nullopt;
  if (!by.has_daemon_rights)
    return fail(
        ec::forbidden,
        "event_callback would run with the daemon's rights, so only its own user and root can set one",
        "remove it, and follow `aloftctl events -f` instead");
  auto all = json_value::list({});
  for (const auto& [work, settings] : file.tasks) {
    auto envs = json_value::object({});
    for (const auto& [name, value] : work.envs)
      envs.set(name, value);
    all.push(json_value::object({{"script", work.event_callback.value_or("")}, {"envs", envs}}));
  }
  return all.dump();
}

awaitable<result<actors::pool_summary>> find_pool(services& daemon, std::string name) {
  ALOFT_CO_LET(pools, co_await find_pools(daemon));
  for (auto& pool : pools)
    if (pool.record.name == name)
      co_return std::move(pool);
  co_return fail(managed::no_such_pool(name));
}

awaitable<result<void>> check_pool_suits(services& daemon, std::string name, const pipeline& file,
                                         const caller& by) {
  ALOFT_CO_LET(pool, co_await find_pool(daemon, name));
  // Admission says why these cannot have it.
  if (pool.record.is_terminating || !by.may_touch(pool.record.owner))
    co_return result<void>{};
  ALOFT_CO_LET(source, read_source(daemon, pool.record.source));
  ALOFT_CO_LET(worker, co_await load_now(daemon, std::move(source.task), {.role = managed::role::worker}));
  for (const auto& one : file.tasks)
    ALOFT_CO_TRY(managed::check_fits_worker(one.task, worker.tasks.front().task, name));
  co_return result<void>{};
}

api::submission submission_for(const api::job_submission& source, const managed::run_plan& wanted,
                               std::string cluster_name) {
  api::submission sent{
      .kind = wanted.role == managed::role::on_worker ? request_kind::exec : request_kind::launch,
      .cluster = std::move(cluster_name),
      .optimize = source.optimize};
  if (wanted.task < source.uploads.size()) {
    sent.workdir = source.uploads[wanted.task].workdir;
    sent.mounts = source.uploads[wanted.task].mounts;
  }
  return sent;
}

loaded_task shaped(loaded_task loaded, const managed::run_plan& wanted) {
  managed::shape_task(loaded.task, wanted);
  return loaded;
}

/// Jobs on a pool are in the pool's.
awaitable<result<std::string>> workspace_for(services& daemon, const api::job_submission& sent,
                                             const pipeline& file) {
  if (sent.pool) {
    ALOFT_CO_LET(pool, co_await find_pool(daemon, *sent.pool));
    co_return pool.record.owner.workspace;
  }
  auto name = file.tasks.front().config.workspace;
  if (std::ranges::any_of(file.tasks, [&](const loaded_task& one) { return one.config.workspace != name; }))
    co_return fail(ec::invalid, "the tasks of one job name different workspaces",
                   "choose one for all, with -w");
  co_return name;
}

budget_share least_share_of(const launch_command& launch) {
  std::optional<budget_share> least;
  for (const auto& one : launch.offers.value_or(std::vector<offer>{})) {
    const auto share = share_of(one, launch.job.num_nodes * one.hosts_per_node);
    least = {std::min(share.usd_per_hour, least.value_or(share).usd_per_hour),
             std::min(share.gpus, least.value_or(share).gpus)};
  }
  return least.value_or(budget_share{});
}

/// A task that no cap has room for only waits. But of a group, those that fit would bill meanwhile, for ever.
result<void> check_caps_have_room(const services& daemon, const std::vector<budget_share>& shares,
                                  planned_jobs& made) {
  const auto& record = made.order.record;
  budget_share needed;
  for (const auto& one : shares)
    for (const auto part : {&budget_share::usd_per_hour, &budget_share::gpus})
      needed.*part = record.is_group ? needed.*part + one.*part : std::max(needed.*part, one.*part);
  const auto fits = daemon.budgets.check_room(record.owner, needed);
  if (!fits && record.is_group)
    return fail(fits.error().code, "the group's tasks run at once, but " + fits.error().message,
                fits.error().hint);
  if (!fits)
    made.view.notices.push_back("it will wait until the cap is raised: " + fits.error().message);
  return {};
}

/// Chooses each task's cloud with the others in mind.
awaitable<result<void>> place_tasks(services& daemon, const pipeline& file, std::vector<ranking> rankings,
                                    objective goal, bool needs_offers, planned_jobs& made) {
  auto& terms = made.order.record.tasks;
  pipeline_problem problem{.goal = goal, .markets = markets::all(), .needs_offers = needs_offers};
  for (size_t task = 0; task < terms.size(); ++task)
    problem.stages.push_back({file.tasks[task].task, rankings[task], terms[task].parents});
  ALOFT_CO_LET(placed, co_await daemon.loop.offload([&] { return place_pipeline(problem); }));
  for (size_t task = 0; task < terms.size(); ++task) {
    made.view.tasks[task].chosen = placed.chosen[task].view;
    // A task alone gets the best of the moment at each attempt.
    if (terms.size() > 1)
      terms[task].preferred_cloud = placed.chosen[task].cloud;
  }
  made.view.estimated_cost_usd = placed.cost_usd;
  made.view.egress_cost_usd = placed.egress_cost_usd;
  made.view.estimated_hours = placed.hours;
  co_return result<void>{};
}

} // namespace

awaitable<result<std::vector<actors::pool_summary>>> find_pools(services& daemon) {
  return daemon.ask<std::vector<actors::pool_summary>>(
      [&daemon](auto done) { daemon.control->find_pools(done); });
}

result<api::job_submission> read_source(services& daemon, const request_id& id) {
  ALOFT_LET(text, storage::managed_records{daemon.state.records()}.source(id));
  if (!text)
    return fail(ec::conflict, "its task has been replaced or withdrawn");
  return from_json<api::job_submission>(*text);
}

awaitable<result<planned>> plan_run(services& daemon, api::job_submission source, managed::run_plan wanted,
                                    std::string cluster_name, caller by, uploads_are uploads,
                                    search_depth depth) {
  auto sent = submission_for(source, wanted, std::move(cluster_name));
  task_loader load = [input = std::move(source.task),
                      wanted](const source_file& own_config) -> result<loaded_task> {
    ALOFT_LET(file, load_file(input, wanted, own_config));
    return shaped(std::move(file.tasks.at(wanted.task)), wanted);
  };
  return plan_task(daemon, std::move(load), std::move(sent), std::move(by), uploads, depth);
}

awaitable<result<planned_jobs>> plan_jobs(services& daemon, api::job_submission sent, caller by,
                                          uploads_are uploads, search_depth depth) {
  ALOFT_CO_TRY(co_await daemon.log_usage.check(by.who));
  ALOFT_CO_LET(num_jobs, managed::count_jobs(sent));
  managed::run_plan first{
      .role = sent.pool ? managed::role::on_worker : managed::role::own_cluster,
      .parameters = managed::parameters_of(sent.sweep, num_jobs, 0),
      .tenancy = sent.deadline ? managed::tenancy::on_demand : managed::tenancy::as_written};
  ALOFT_CO_LET(file, co_await load_now(daemon, sent.task, first));
  ALOFT_CO_LET(workspace, co_await workspace_for(daemon, sent, file));
  by.who.workspace = workspace;
  planned_jobs made{.order = {.source = to_json(sent), .by = by}, .view = {.num_jobs = num_jobs}};
  auto& notices = made.view.notices;
  ALOFT_CO_LET(record, managed::describe_submission(sent, file, by.who, os::now(), notices));
  made.order.record = std::move(record);
  ALOFT_CO_LET(callbacks, callbacks_of(file, by));
  made.order.callbacks = std::move(callbacks);
  if (sent.pool)
    ALOFT_CO_TRY(co_await check_pool_suits(daemon, *sent.pool, file, by));

  const auto& terms = made.order.record.tasks;
  std::vector<ranking> rankings;
  std::vector<budget_share> shares;
  for (; first.task < terms.size(); ++first.task) {
    auto& stage = made.view.tasks.emplace_back(terms[first.task].name);
    for (const auto parent : terms[first.task].parents)
      stage.depends_on.push_back(terms[parent].name);
    const task_loader loaded = [&](const source_file& /*own_config*/) {
      return shaped(file.tasks[first.task], first);
    };
    auto run =
        co_await plan_task(daemon, loaded, submission_for(sent, first, no_cluster), by, uploads, depth);
    const auto* launch = run ? std::get_if<launch_command>(&run->order.action) : nullptr;
    // A volume that is in use only makes the job wait.
    if (launch != nullptr && !launch->offers && run->finalists.empty())
      run = fail(launch->offers.error());
    if (!run && terms.size() > 1)
      run.error().message = fmt::format("the task {}: {}", stage.name, run.error().message);
    ALOFT_CO_TRY(run);
    for (const auto* some : {&run->order.notices, &run->view.notices})
      for (const auto& notice : *some)
        add_once(notices, notice);
    if (launch != nullptr && launch->offers && !launch->offers->empty())
      if (const auto& best = launch->offers->front(); !best.can_end_itself && best.price_usd_per_hour > 0)
        add_once(notices,
                 fmt::format("such nodes on {} cannot end themselves, so if the job ends while the daemon is "
                             "away, they bill until it is back",
                             best.account.provider));
    if (launch != nullptr)
      shares.push_back(least_share_of(*launch));
    if (!sent.pool)
      stage.plan = std::move(run->view);
    made.tasks.push_back(std::move(run->work));
    rankings.push_back({.finalists = std::move(run->finalists)});
  }
  ALOFT_CO_TRY(check_caps_have_room(daemon, shares, made));
  if (!sent.pool)
    ALOFT_CO_TRY(co_await place_tasks(daemon, file, std::move(rankings), sent.optimize,
                                      depth.catalogs == catalog_scope::none, made));
  co_return made;
}

awaitable<result<planned_pool>> plan_pool(services& daemon, std::string name, api::pool_submission sent,
                                          caller by) {
  ALOFT_CO_TRY(managed::check_pool_name(name));
  planned_pool made{{.name = name, .by = by, .id = {fmt::format("pool.{}.{}", name, sent.id.text)}}};
  auto& order = made.order;
  if (!sent.task) {
    if (!sent.workers)
      co_return fail(ec::invalid, "a pool needs a task, or a new number of workers");
    ALOFT_CO_LET(pool, co_await find_pool(daemon, name));
    ALOFT_CO_LET(bounds, managed::with_workers(pool.record.bounds, sent.workers));
    order.bounds = bounds;
    co_return made;
  }
  const auto pool = co_await find_pool(daemon, name);
  // One that is sent again has been accepted already.
  if (!pool || pool->record.source != order.id)
    ALOFT_CO_TRY(co_await daemon.log_usage.check(by.who));
  const api::job_submission source{.task = std::move(*sent.task), .uploads = {std::move(sent.uploads)}};
  const managed::run_plan worker{.role = managed::role::worker};
  ALOFT_CO_LET(file, co_await load_now(daemon, source.task, worker));
  if (file.tasks.size() > 1)
    co_return fail(ec::invalid,
                   fmt::format("the file holds {} tasks, and a pool takes one", file.tasks.size()));
  const auto& work = file.tasks.front().task;
  ALOFT_CO_LET(bounds, managed::with_workers(managed::bounds_of(work), sent.workers));
  ALOFT_CO_LET(run, co_await plan_run(daemon, source, worker, no_cluster, by, uploads_are::needed, {}));
  if (run.finalists.empty())
    ALOFT_CO_TRY(std::get<launch_command>(run.order.action).offers);
  order.by = run.order.by;
  made.work = std::move(run.work);
  made.notices = std::move(run.order.notices);
  std::ranges::move(run.view.notices, std::back_inserter(made.notices));
  if (work.run)
    made.notices.emplace_back(
        "a pool's workers only run setup, so run is ignored; `jobs launch -p` brings jobs");
  order.source = to_json(source);
  order.resources = managed::describe_resources(work);
  order.bounds = bounds;
  if (!pool)
    co_return made;
  if (const auto present = read_source(daemon, pool->record.source);
      present && managed::make_the_same_worker(*present, source))
    order.same_as = pool->record.source;
  if (pool->view.waiting_jobs > 0 && pool->record.resources != order.resources)
    made.notices.push_back(
        fmt::format("its waiting jobs were submitted for workers of {}; any that the new ones "
                    "cannot run will wait, and `jobs queue` will say why",
                    pool->record.resources));
  co_return made;
}

} // namespace aloft::daemon
