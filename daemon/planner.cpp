#include "daemon/planner.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/admission.hpp"
#include "core/config/workspaces.hpp"
#include "daemon/api.hpp"
#include "daemon/bucket_planner.hpp"
#include "daemon/volume_planner.hpp"
#include "os/files.hpp"
#include "provision/registered_rules.hpp"
#include "provision/registry.hpp"

namespace aloft::daemon {
namespace {

/// Each may bill for a moment.
constexpr int widest_race = 16;
constexpr std::chrono::years longest_idle_time{10};

struct checked_task {
  loaded_task loaded;
  std::vector<std::string> notices;
  std::vector<file_set> files;
  std::vector<writable_path> writable_paths;
  /// The daemon's config alone, for the task's workspace. It is read only for a task with volumes.
  config defaults;
};

failure not_uploaded(std::string_view what) {
  return {ec::invalid, fmt::format("the task has {}, but the submission names no upload for it", what),
          "the daemon never reads a client's files: upload them first, as aloftctl does"};
}

/// The workdir comes first and a mount after those above it, so that the more specific wins.
result<void> resolve_files(services& daemon, const api::submission& sent, std::uint32_t uid,
                           checked_task& checked) {
  const auto& task = checked.loaded.task;
  if (!std::holds_alternative<std::monostate>(task.workdir)) {
    if (!sent.workdir)
      return fail(not_uploaded("a workdir"));
    ALOFT_LET(contents, daemon.uploads.inspect(uid, *sent.workdir));
    if (contents != storage::upload_store::contents::tree)
      return fail(ec::invalid, "the workdir's upload is a single file", "a workdir is a directory");
    checked.files.push_back({std::string{workdir_target}, *sent.workdir});
  }
  const auto first_mount = std::ssize(checked.files);
  std::map<std::string, storage::upload_store::contents> inspected;
  for (const auto& [target, source] : task.local_mounts) {
    const auto upload = sent.mounts.find(target);
    if (upload == sent.mounts.end())
      return fail(not_uploaded("a mount at " + quote(target)));
    if (!inspected.contains(upload->second)) {
      ALOFT_LET(found, daemon.uploads.inspect(uid, upload->second));
      inspected[upload->second] = found;
    }
    const auto contents = inspected.at(upload->second);
    const bool is_anchored = target.starts_with('/') || target.starts_with("~/");
    checked.files.push_back(
        {is_anchored ? target : fmt::format("{}/{}", workdir_target, target), upload->second});
    if (target.starts_with('/') && !target.starts_with("/tmp/"))
      checked.writable_paths.push_back({target, contents == storage::upload_store::contents::tree});
  }
  std::ranges::sort(checked.files.begin() + first_mount, checked.files.end(), {}, &file_set::target);
  return {};
}

/// Moves `by` into a launch's workspace. It blocks.
result<checked_task> check_task(services& daemon, const task_loader& load, const api::submission& sent,
                                caller& by, uploads_are uploads) {
  ALOFT_TRY(check_disk(daemon));
  const auto own = daemon.rules.refresh();
  const bool is_launch = sent.kind == request_kind::launch;
  ALOFT_LET(loaded, load(own->file));
  ALOFT_LET(notices, notices_of(loaded));
  if (const auto problem = daemon.rules.problem())
    notices.push_back(by.is_admin ? problem->message + "; the daemon's last good config is used"
                                  : "the daemon's config has a mistake, so its last good one is used");
  if (is_launch)
    ALOFT_TRY(enter_workspace(by, loaded.config, own->team));
  if (is_launch)
    ALOFT_TRY(check_privileges(loaded.config, by, "kubernetes"));
  else if (!loaded.task.run)
    return fail(ec::invalid, "the task has no `run`, so there is nothing to execute",
                "`aloftctl launch` runs a `setup`");
  checked_task checked{std::move(loaded), std::move(notices)};
  if (!checked.loaded.task.volume_mounts.empty()) {
    ALOFT_LET(defaults, load_config(registered_rules(), own->file, {workspace_choice(by.who.workspace)}));
    checked.defaults = std::move(defaults);
  }
  if (uploads == uploads_are::needed)
    ALOFT_TRY(resolve_files(daemon, sent, by.who.uid, checked));
  return checked;
}

job_request job_of(const checked_task& checked, const api::submission& sent) {
  const auto& task = checked.loaded.task;
  auto variables = task.envs;
  for (const auto& [name, value] : task.secrets)
    variables[name] = value;
  return {task.name,
          task.num_nodes,
          task.alternatives,
          {sent.no_setup ? std::nullopt : task.setup,
           task.run,
           std::move(variables),
           checked.files,
           sent.kind == request_kind::launch,
           task.max_runtime,
           {},
           task.secrets_in_paths}};
}

/// The task's reader has seen to it that it has all three variables, or none.
std::optional<registry_login> login_of(const job_work& work) {
  const auto value = [&](const char* name) {
    const auto found = work.variables.find(name);
    return found == work.variables.end() ? "" : found->second;
  };
  registry_login login{value("SKYPILOT_DOCKER_SERVER"), value("SKYPILOT_DOCKER_USERNAME"),
                       value("SKYPILOT_DOCKER_PASSWORD")};
  return login.username.empty() && login.password.empty() ? std::nullopt : std::optional{std::move(login)};
}

result<decltype(command::action)> action_without_task(const api::submission& sent) {
  std::optional<autostop_request> autostop;
  if (const auto& asked = sent.autostop) {
    if (std::chrono::minutes{asked->idle_minutes} > longest_idle_time)
      return fail(ec::invalid, fmt::format("{} idle minutes are more than ten years", asked->idle_minutes));
    autostop = {asked->idle_minutes >= 0, std::chrono::minutes{std::max(asked->idle_minutes, 1)}, asked->down,
                asked->wait_for};
  }
  switch (sent.kind) {
    case request_kind::cancel:
      return cancel_command{sent.jobs, sent.all_jobs};
    case request_kind::down:
      return down_command{sent.purge};
    case request_kind::stop:
      return stop_command{};
    case request_kind::start:
      return start_command{sent.retry_until_up, autostop};
    default:
      if (!autostop)
        return fail(ec::invalid, "a request of the kind autostop needs the field autostop");
      return autostop_command{*autostop};
  }
}

/// A cloud that is no longer allowed keeps the nodes that run there, but none is started or replaced.
awaitable<result<void>> check_may_come_back(services& daemon, std::string name, caller by) {
  ALOFT_CO_LET(cluster, co_await find_live_cluster(daemon, std::move(name)));
  if (!cluster || !by.may_touch(cluster->owner) || cluster->offer.runs_as_daemon ||
      std::ranges::none_of(cluster->nodes, &std::string::empty, &node_ref::name))
    co_return result<void>{};
  std::vector<source_file> layers{workspace_choice(cluster->owner.workspace)};
  ALOFT_CO_LET(settings, co_await daemon.config_for(by, std::move(layers)));
  co_return check_allowed(cluster->offer.account.provider, settings);
}

result<void> check_enabled(std::string_view cloud, const config& settings) {
  if (!settings.disabled_in_workspace.contains(cloud))
    return {};
  return fail(ec::forbidden,
              fmt::format("{} is disabled in the workspace {}", cloud, quote(settings.workspace)),
              "choose another provider, or another workspace with -w");
}

awaitable<bool> were_ports_closed(services& daemon, actors::summary_ptr cluster) {
  if (cluster->open_ports.empty())
    co_return false;
  auto& host = daemon.providers.of(cluster->offer.account);
  const auto found = co_await host.endpoints({cluster->id, cluster->offer, cluster->open_ports});
  co_return !found && found.error().code == ec::not_found;
}

awaitable<result<planned>> work_out(services& daemon, api::submission sent, caller by, uploads_are uploads,
                                    search_depth depth) {
  ALOFT_CO_TRY(api::check_cluster_name(sent.cluster));
  if (sent.kind != request_kind::launch && sent.kind != request_kind::exec) {
    ALOFT_CO_LET(action, action_without_task(sent));
    command order{.cluster_name = sent.cluster, .by = by, .action = std::move(action)};
    if (sent.kind == request_kind::start)
      ALOFT_CO_TRY(co_await check_may_come_back(daemon, sent.cluster, by));
    co_return planned{std::move(order)};
  }
  ALOFT_CO_TRY(co_await daemon.log_usage.check(by.who));
  const task_loader load = [input = sent.task, kind = sent.kind](const source_file& own_config) {
    return load_task(registered_rules(), input,
                     kind == request_kind::launch ? purpose::launch : purpose::exec, own_config);
  };
  co_return co_await plan_task(daemon, load, std::move(sent), std::move(by), uploads, depth);
}

awaitable<result<planned>> load_and_plan(services& daemon, task_loader load, api::submission sent, caller by,
                                         uploads_are uploads, search_depth depth) {
  if (sent.race < 1 || sent.race > widest_race)
    co_return fail(ec::invalid,
                   fmt::format("a race is between 1 and {} offers, not {}", widest_race, sent.race));
  ALOFT_CO_LET(checked,
               co_await daemon.loop.offload([&] { return check_task(daemon, load, sent, by, uploads); }));
  command order{.cluster_name = sent.cluster, .by = by, .notices = checked.notices};
  const bool has_ports = std::ranges::any_of(checked.loaded.task.alternatives,
                                             [](const resources& one) { return !one.ports.empty(); });
  actors::summary_ptr existing;
  if (has_ports || !checked.loaded.task.volume_mounts.empty()) {
    ALOFT_CO_LET(found, co_await find_live_cluster(daemon, sent.cluster));
    existing = found;
  }
  if (sent.kind == request_kind::exec) {
    if (existing)
      std::ranges::move(unmounted_volumes(checked.loaded.task, *existing), std::back_inserter(order.notices));
    order.action = exec_command{job_of(checked, sent)};
    co_return planned{std::move(order)};
  }
  ALOFT_CO_TRY(co_await check_may_come_back(daemon, sent.cluster, by));
  ALOFT_CO_LET(mounts, co_await plan_mounts(daemon, checked.loaded, checked.defaults, by));
  launch_command launch{.job = job_of(checked, sent),
                        .writable_paths = checked.writable_paths,
                        .fast = sent.fast,
                        .retry_until_up = sent.retry_until_up,
                        .volumes = mounts.uses,
                        .race = mounts.uses.empty() ? sent.race : 1};
  if (launch.race != sent.race)
    order.notices.emplace_back(
        "--race has no effect on a task with volumes, which the rivals would fight over");
  // Prices can be had without a store.
  if (const auto found = co_await plan_buckets(daemon, checked.loaded.task, by)) {
    launch.job.work.buckets = found->uses;
    std::ranges::copy(found->writable_paths, std::back_inserter(launch.writable_paths));
  } else if (found.error().code == ec::not_found && depth.catalogs != catalog_scope::none) {
    order.notices.push_back("a launch would fail: " + found.error().message);
  } else {
    co_return fail(found.error());
  }
  launch.login = login_of(launch.job.work);
  if (has_ports && existing && by.may_touch(existing->owner))
    launch.ports_were_closed = co_await were_ports_closed(daemon, existing);
  api::plan view;
  std::vector<finalist> finalists;
  if (auto found =
          co_await search_offers(daemon, {checked.loaded, mounts, by, sent.optimize, depth, sent.cluster})) {
    launch.offers = std::move(found->offers);
    launch.offer_notices = found->plan.notices;
    view = std::move(found->plan);
    finalists = std::move(found->finalists);
  } else {
    launch.offers = fail(std::move(found).error());
  }
  // As a lack of offers, this stops only a new cluster, and not one that has come to hold the volumes
  // meanwhile.
  if (launch.offers && !mounts.named.empty() && !existing)
    if (const auto available = co_await check_availability(daemon, launch, mounts, by); !available)
      launch.offers = fail(available.error());
  order.action = std::move(launch);
  co_return planned{std::move(order), std::move(view), std::move(finalists), std::move(checked.loaded.task)};
}

} // namespace

awaitable<result<planned>> plan_task(services& daemon, task_loader load, api::submission sent, caller by,
                                     uploads_are uploads, search_depth depth) {
  secret_parts secrets;
  const task_loader noting_secrets = [&](const source_file& own_config) {
    auto loaded = load(own_config);
    if (loaded)
      secrets = loaded->task.secrets_in_paths;
    return loaded;
  };
  auto made = co_await load_and_plan(daemon, noting_secrets, std::move(sent), std::move(by), uploads, depth);
  if (!made)
    co_return concealed(std::move(made), secrets);
  conceal(made->order.notices, secrets);
  conceal(made->view.notices, secrets);
  if (auto* launch = std::get_if<launch_command>(&made->order.action)) {
    conceal(launch->offers, secrets);
    conceal(launch->offer_notices, secrets);
  }
  co_return made;
}

awaitable<result<command>> plan(services& daemon, api::submission sent, caller by) {
  ALOFT_CO_LET(made, co_await work_out(daemon, sent, by, uploads_are::needed, {}));
  const auto* launch = std::get_if<launch_command>(&made.order.action);
  if (launch != nullptr && !launch->job.work.buckets.empty()) {
    // Nothing is made for a launch that has nowhere to run.
    ALOFT_CO_LET(existing, co_await find_live_cluster(daemon, sent.cluster));
    const auto lends_rights = [](const bucket_use& use) { return use.rights != bucket_rights::none; };
    if (existing && existing->owner.uid != by.who.uid &&
        std::ranges::any_of(launch->job.work.buckets, lends_rights))
      co_return fail(
          ec::forbidden,
          fmt::format("the owner of cluster {} would get the daemon's access to the task's buckets",
                      quote(sent.cluster)),
          "launch it on a cluster of your own");
    ALOFT_CO_TRY(existing
                     ? check_fit(sent.cluster, existing->offer, existing->view.num_nodes, launch->job, by)
                 : launch->offers ? result<void>{}
                                  : fail(launch->offers.error()));
    ALOFT_CO_TRY(co_await prepare_buckets(daemon, made.work, sent.mounts, made.order.by,
                                          {holder_kind::cluster, sent.cluster}));
  }
  co_return std::move(made.order);
}

awaitable<result<api::plan>> preview(services& daemon, api::submission sent, caller by, search_depth depth) {
  if (sent.kind != request_kind::launch && sent.kind != request_kind::exec)
    co_return fail(ec::invalid, "only a launch or an exec has a plan");
  ALOFT_CO_LET(existing, co_await find_live_cluster(daemon, sent.cluster));
  ALOFT_CO_LET(made, co_await work_out(daemon, std::move(sent), by, uploads_are::not_needed,
                                       existing ? search_depth{} : depth));
  auto& [order, view, finalists, work] = made;
  const auto* launch = std::get_if<launch_command>(&order.action);
  if (existing) {
    if (!by.may_touch(existing->owner))
      co_return fail(not_your_cluster(order.cluster_name));
    const auto& job = launch != nullptr ? launch->job : std::get<exec_command>(order.action).job;
    ALOFT_CO_TRY(check_fit(order.cluster_name, existing->offer, existing->view.num_nodes, job, by));
    view = plan_of_cluster(existing->offer, existing->view.num_nodes);
  } else if (launch == nullptr) {
    co_return fail(no_such_cluster(order.cluster_name));
  } else {
    ALOFT_CO_TRY(launch->offers);
  }
  view.notices.insert(view.notices.begin(), order.notices.begin(), order.notices.end());
  co_return std::move(view);
}

result<void> check_disk(const services& daemon) {
  ALOFT_LET(free, os::free_bytes(daemon.home.state()));
  if (free >> 20 >= daemon.settings.disk_reserve_mib)
    return {};
  return fail(
      ec::no_space,
      fmt::format(
          "the disk of {} has {} MiB left, and {} MiB are kept so that clusters can always be taken down",
          quote(daemon.home.root), free >> 20, daemon.settings.disk_reserve_mib),
      "free some space, or lower daemon.disk_reserve_mib");
}

result<void> check_allowed(const provider_kind& kind, const config& settings, const caller& by) {
  if (kind.runs_as_daemon()) {
    if (by.has_daemon_rights)
      return check_enabled(kind.name(), settings);
    return fail(ec::forbidden,
                fmt::format("jobs on {} have the daemon's own rights, so only its user and root can use it",
                            kind.name()),
                "choose another provider, or run a daemon of your own");
  }
  ALOFT_TRY(check_allowed(kind.name(), settings));
  return check_privileges(settings, by, kind.name());
}

result<void> check_allowed(std::string_view cloud, const config& settings) {
  if (const auto& allowed = settings.allowed_clouds;
      allowed && std::ranges::find(*allowed, cloud) == allowed->end())
    return fail(ec::forbidden, fmt::format("{} is not among allowed_clouds", cloud),
                "add it in the daemon's config.yaml");
  return check_enabled(cloud, settings);
}

failure no_such_provider(const services& daemon, const std::string& name) {
  std::vector<std::string> names;
  for (const auto& kind : daemon.providers.kinds())
    names.emplace_back(kind->name());
  return {
      ec::unsupported, fmt::format("this version of aloft has no provider for {}", quote(name)),
      fmt::format(
          "it has {}{}", join(names, ", "),
          markets::find(name) != nullptr ? "; `launch --dryrun` and `gpus` show the cloud's prices" : "")};
}

result<void> check_privileges(const config& settings, const caller& by, std::string_view section) {
  auto keys = settings.privileged_keys;
  std::erase_if(keys, [&](const std::string& key) { return split(key, '.').front() != section; });
  if (!by.has_daemon_rights && std::ranges::count(keys, fmt::format("{}.ssh_proxy_command", section)) > 0)
    return fail(
        ec::forbidden,
        fmt::format("{}.ssh_proxy_command would run on the daemon's machine, with its rights", section),
        "only the daemon's config.yaml, its own user and root can set it");
  if (by.is_admin || keys.empty())
    return {};
  return fail(
      ec::forbidden,
      fmt::format("only an admin can set {}: it would act with the daemon's rights", join(keys, ", ")),
      "ask an admin to put it in the daemon's config.yaml; rbac.users_may_set can allow users some of "
      "pod_config, remote_identity and run_options");
}

} // namespace aloft::daemon
