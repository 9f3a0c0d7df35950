#include "core/cluster/admission.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/base/overloaded.hpp"
#include "core/base/text.hpp"
#include "core/cluster/attempts.hpp"
#include "core/cluster/autostop.hpp"
#include "core/cluster/jobs.hpp"
#include "core/cluster/nodes.hpp"
#include "core/cluster/power.hpp"
#include "core/cluster/requests.hpp"
#include "core/cluster/scheduler.hpp"
#include "core/cluster/views.hpp"

namespace aloft {
namespace {

constexpr size_t most_unfinished_jobs = 10'000;
/// How long `down --purge` still tries to delete the nodes.
constexpr duration purge_patience = 10s;

gpu_demand demand_of(const resources& wanted) {
  return wanted.accelerators ? gpu_demand{wanted.accelerators->name, wanted.accelerators->count}
                             : gpu_demand{};
}

/// The cluster's nodes that the task takes: each of its own is all hosts of a slice.
int hosts_for(const job_request& job, const offer& node) {
  return job.num_nodes * node.hosts_per_node;
}

std::string_view without_docker_prefix(std::string_view image) {
  return image.starts_with("docker:") ? image.substr(7) : image;
}

/// What the alternative asks for that the node is not. CPUs, memory, disks and labels are not compared.
std::optional<std::string> misfit(const resources& wanted, const offer& node) {
  const auto differs = [](const std::string& asked, const std::string& has) {
    return !asked.empty() && asked != has;
  };
  const auto& place = wanted.place;
  if (differs(place.cloud, node.account.provider) || differs(place.region, node.region) ||
      differs(place.zone, node.zone))
    return to_string(place);
  if (differs(wanted.instance_type.value_or(""), node.instance_type))
    return "the instance type " + quote(*wanted.instance_type);
  if (wanted.use_spot && *wanted.use_spot != node.spot)
    return node.spot ? "on-demand nodes" : "spot nodes";
  if (!choose_demand({demand_of(wanted)}, node))
    return printable(to_string(*wanted.accelerators));
  for (const auto& [region, image] : wanted.image_ids)
    if (!differs(region, node.region) && without_docker_prefix(image) != without_docker_prefix(node.image))
      return "the image " + quote(image);
  return std::nullopt;
}

request_record& open_request(cluster& state, const command& order, timestamp now) {
  return state.requests[order.id] = {.view = {.id = order.id,
                                              .kind = order.kind(),
                                              .target = state.record.name,
                                              .cluster_id = state.record.id,
                                              .notices = order.notices,
                                              .user = order.by.who.name,
                                              .created_at = now},
                                     .uid = order.by.who.uid};
}

void queue_job(cluster& state, request_record& request, const job_request& wanted, const user& by,
               timestamp now) {
  auto& record = state.record;
  for (const auto& part : wanted.work.secrets_in_paths)
    add_secret(record.secrets_in_paths, part);
  const bool listed = wanted.work.setup || wanted.work.run;
  if (!listed && wanted.work.files.empty() && wanted.work.buckets.empty() && record.buckets.empty())
    return;
  job_record queued{.id = listed ? ++record.listed_jobs : -++record.unlisted_jobs,
                    .order = record.listed_jobs + record.unlisted_jobs,
                    .request = request.view.id,
                    .name = wanted.name,
                    .submitter = by,
                    .priority = wanted.alternatives.at(0).priority,
                    .prepares_new_nodes = record.phase == cluster_phase::provisioning && record.first_up_at,
                    .num_nodes = hosts_for(wanted, record.offer),
                    .submitted_at = now};
  for (const auto& alternative : wanted.alternatives)
    queued.demands.push_back(listed ? demand_of(alternative) : gpu_demand{});
  if (listed)
    request.view.jobs = {queued.id};
  else
    request.awaited_job = queued.id;
  record.idle_since.reset();
  const auto id = queued.id;
  state.jobs[id] = {std::move(queued), std::make_shared<const job_work>(wanted.work)};
}

result<void> check_not_leaving(const cluster_record& record) {
  const auto cause = record.stop_cause.empty() ? "" : fmt::format(" ({})", record.stop_cause);
  if (record.phase == cluster_phase::terminating)
    return fail(ec::conflict, fmt::format("cluster {} is being taken down{}", quote(record.name), cause),
                "wait until it is gone, or choose another name");
  if (record.phase == cluster_phase::stopping)
    return fail(ec::conflict, fmt::format("cluster {} is being stopped{}", quote(record.name), cause),
                fmt::format("wait until it is stopped, then run `aloftctl start {}`", record.name));
  return {};
}

failure not_up(const cluster& state) {
  const auto& record = state.record;
  const auto status = status_of(state);
  const bool only_rests = std::ranges::count(record.nodes, node_phase::lost, &node_record::phase) == 0 &&
                          record.phase != cluster_phase::failed;
  return {ec::conflict,
          fmt::format("cluster {} is {}{}", quote(record.name), name_of(status.state),
                      status.reason ? ": " + *status.reason : ""),
          record.phase == cluster_phase::provisioning
              ? "wait until it is up, or queue the task with `aloftctl launch`"
          : only_rests
              ? fmt::format("`aloftctl start {}` starts it", record.name)
              : fmt::format("`aloftctl launch -c {}` replaces the nodes that are lost", record.name)};
}

/// Before its first time up, a cluster may yet move to any of its offers.
result<void> check_autostop_fits(const cluster& state, const std::optional<autostop_request>& wanted) {
  if (!wanted)
    return {};
  if (state.offers)
    for (const auto& other : *state.offers)
      ALOFT_TRY(check_autostop(other, *wanted));
  return check_autostop(state.record.offer, *wanted);
}

result<void> check_buckets(const cluster_record& record, const std::vector<bucket_use>& wanted,
                           const caller& by) {
  const auto mounts = lasting_mounts(record.buckets, wanted);
  for (const auto& use : wanted) {
    if (use.rights != bucket_rights::none && by.who.uid != record.owner.uid)
      return fail(ec::forbidden,
                  fmt::format("the owner of cluster {} would get the daemon's access to the task's buckets",
                              quote(record.name)),
                  "launch it on a cluster of your own");
    for (const auto& mount : mounts)
      if (use.is_copy && (use.target + '/').starts_with(mount.target + '/'))
        return fail(
            ec::conflict,
            fmt::format(
                "the copy to {} would be written into the bucket {}, which cluster {} has mounted at {}",
                quote(use.target), quote(mount.place.name), quote(record.name), quote(mount.target)),
            "choose another target, or take the cluster down first");
  }
  return {};
}

result<void> check_room_for(const cluster& state, const job_request& job, const caller& by) {
  const auto& record = state.record;
  ALOFT_TRY(check_not_leaving(record));
  if (const auto unfinished = state.jobs.size() + state.backlog.size(); unfinished >= most_unfinished_jobs)
    return fail(ec::unavailable,
                fmt::format("cluster {} has {} unfinished jobs", quote(record.name), unfinished),
                "try again when some have ended");
  ALOFT_TRY(check_buckets(record, job.work.buckets, by));
  return check_fit(record.name, record.offer, record.num_nodes, job, by);
}

/// Those of the first alternative that the cluster can serve.
const std::vector<port_range>& ports_of(const job_request& job, const offer& node) {
  return std::ranges::find_if(job.alternatives, [&](const resources& one) { return !misfit(one, node); })
      ->ports;
}

/// They stay wanted as added ports, which are given up if they cannot be opened again.
void forget_open_ports(cluster_record& record) {
  record.added_ports = record.wanted_ports();
  record.offer.ports.clear();
  record.open_ports.clear();
}

result<void> check_volumes(const cluster_record& record, const std::vector<volume_use>& wanted) {
  for (const auto& one : wanted)
    if (std::ranges::find(record.volumes, one) == record.volumes.end())
      return fail(
          ec::conflict,
          fmt::format("cluster {} does not mount {} at {} as the task asks", quote(record.name),
                      one.is_ephemeral() ? "an ephemeral volume" : "the volume " + quote(one.name),
                      quote(one.target)),
          "volumes are mounted when a cluster is made: choose another name, or take this one down first");
  return {};
}

std::string how_to_end(const std::string& manager) {
  const auto words = split(manager, ' ');
  return fmt::format("`aloftctl jobs {} {}` ends it", words.front() == "job" ? "cancel" : "pool down",
                     words.back());
}

/// Its users may look in, run things beside it and take it down, but how it lives is its manager's to say.
result<void> check_leaves_manager_alone(const cluster_record& record, const command& order) {
  const auto kind = order.kind();
  if (record.manager == order.manager || kind == request_kind::exec || kind == request_kind::cancel ||
      kind == request_kind::down)
    return {};
  return fail(ec::conflict,
              fmt::format("cluster {} belongs to the managed {}, so it takes no {}", quote(record.name),
                          record.manager, name_of(kind)),
              how_to_end(record.manager));
}

result<void> admit_launch(cluster& state, const command& order, const launch_command& launch, timestamp now) {
  ALOFT_TRY(check_room_for(state, launch.job, order.by));
  auto& record = state.record;
  if (const auto& workspace = record.owner.workspace; workspace != order.by.who.workspace)
    return fail(ec::conflict,
                fmt::format("cluster {} is in the workspace {}, and not in {}", quote(record.name),
                            quote(workspace), quote(order.by.who.workspace)),
                fmt::format("add `-w {}`, or choose another name", printable(workspace)));
  ALOFT_TRY(check_volumes(record, launch.volumes));
  const auto& autostop = launch.job.alternatives.at(0).autostop;
  ALOFT_TRY(check_autostop_fits(state, autostop));
  if (autostop)
    set_autostop(state, *autostop);
  auto job = launch.job;
  auto& request = open_request(state, order, now);
  if (launch.ports_were_closed && record.phase == cluster_phase::up)
    forget_open_ports(record);
  record.added_ports = merged(record.added_ports, ports_of(job, record.offer));
  // Its password may have been renewed, and a node that is replaced will need it.
  if (launch.login)
    state.login = launch.login;
  const bool is_whole = record.phase == cluster_phase::up && working_nodes(record) == record.num_nodes;
  if (is_whole && launch.fast) {
    job.work.setup.reset();
    std::erase_if(job.work.files, [](const file_set& files) { return files.target != workdir_target; });
    std::erase_if(job.work.buckets, [](const bucket_use& use) { return use.is_copy; });
  }
  if (is_whole && record.open_ports == record.wanted_ports()) {
    record.error.reset();
  } else {
    record.retry_until_up |= launch.retry_until_up;
    if (record.phase != cluster_phase::provisioning) {
      for (const auto& path : launch.writable_paths)
        add_once(record.writable_paths, path);
      record.failed_attempts.clear();
      begin_attempt(state, now);
    }
  }
  queue_job(state, request, job, order.by.who, now);
  return {};
}

result<void> admit_exec(cluster& state, const command& order, const exec_command& exec, timestamp now) {
  ALOFT_TRY(check_room_for(state, exec.job, order.by));
  const auto& record = state.record;
  if (record.phase != cluster_phase::up || working_nodes(record) < hosts_for(exec.job, record.offer))
    return fail(not_up(state));
  if (const auto& ports = ports_of(exec.job, record.offer);
      merged(record.open_ports, ports) != record.open_ports)
    return fail(ec::conflict,
                fmt::format("the task asks for the ports {}, which cluster {} has not all opened",
                            to_string(ports), quote(record.name)),
                fmt::format("`aloftctl launch -c {}` opens more", record.name));
  queue_job(state, open_request(state, order, now), exec.job, order.by.who, now);
  return {};
}

result<void> admit_cancel(cluster& state, const command& order, const cancel_command& cancel, timestamp now) {
  for (const auto id : cancel.jobs)
    if (id < 1 || id > state.record.listed_jobs)
      return fail(ec::not_found, fmt::format("cluster {} has no job {}", quote(state.record.name), id),
                  fmt::format("`aloftctl queue {}` lists its jobs", state.record.name));
  const std::set named(cancel.jobs.begin(), cancel.jobs.end());
  std::vector<job_id> chosen;
  for (const auto& [id, job] : state.jobs) {
    if (id < 1 || is_over(job.record.state))
      continue;
    if (cancel.all || named.contains(id))
      chosen.push_back(id);
    else if (cancel.jobs.empty() && is_active(job.record))
      chosen = {id};
  }
  for (const auto id : chosen)
    stop_job(state.jobs.at(id).record, job_state::cancelled, "cancelled by " + order.by.who.name, now);
  open_request(state, order, now).view.jobs = std::move(chosen);
  return {};
}

result<void> admit_down(cluster& state, const command& order, const down_command& down, timestamp now) {
  auto& record = state.record;
  if (record.phase != cluster_phase::terminating)
    record.stop_cause.clear();
  begin_teardown(state, "the cluster was taken down by " + order.by.who.name, now);
  if (down.purge && !record.forget_at)
    record.forget_at = now + purge_patience;
  // Whoever asks again may have mended what stood in the way.
  for (auto& [name, node] : state.progress.nodes)
    if (!node.terminate_error.empty())
      node.terminate.not_before = now;
  for (auto& [where, held] : state.progress.footholds)
    if (!held.error.empty())
      held.release.not_before = now;
  auto& request = open_request(state, order, now);
  if (record.manager != order.manager)
    request.view.notices.push_back(fmt::format("the managed {} will launch another cluster; {}",
                                               record.manager, how_to_end(record.manager)));
  return {};
}

result<void> admit_stop(cluster& state, const command& order, timestamp now) {
  auto& record = state.record;
  if (record.phase != cluster_phase::stopping)
    ALOFT_TRY(check_not_leaving(record));
  const auto instead = fmt::format("`aloftctl down {}` deletes it, with its disks", record.name);
  if (!record.offer.can_stop)
    return fail(ec::unsupported,
                fmt::format("cluster {} cannot be stopped: {} cannot stop such {}nodes", quote(record.name),
                            record.offer.account.provider, record.offer.spot ? "spot " : ""),
                instead);
  if (record.phase == cluster_phase::provisioning && !record.first_up_at)
    return fail(ec::conflict, fmt::format("cluster {} is still being launched", quote(record.name)),
                "wait until it is up; " + instead);
  begin_stop(state, "the cluster was stopped by " + order.by.who.name, now);
  for (auto& [name, node] : state.progress.nodes)
    if (!node.power_error.empty())
      node.power.not_before = now;
  open_request(state, order, now);
  return {};
}

result<void> admit_start(cluster& state, const command& order, const start_command& start, timestamp now) {
  auto& record = state.record;
  // Or a stop that the provider refuses would keep its user from the cluster for good.
  const bool cannot_stop = record.phase == cluster_phase::stopping &&
                           std::ranges::any_of(state.progress.nodes, [](const auto& entry) {
                             return !entry.second.power_error.empty();
                           });
  if (!cannot_stop)
    ALOFT_TRY(check_not_leaving(record));
  ALOFT_TRY(check_autostop_fits(state, start.autostop));
  // A new node would have none of what `setup` made, and whoever starts a cluster expects its disks.
  const auto lost = std::ranges::find(record.nodes, node_phase::lost, &node_record::phase);
  if (lost != record.nodes.end() && record.phase != cluster_phase::provisioning)
    return fail(ec::conflict,
                fmt::format("cluster {} has lost its {} node: {}", quote(record.name),
                            role_of(static_cast<size_t>(lost - record.nodes.begin())), lost->reason),
                fmt::format("`aloftctl launch -c {}` replaces it with a new one, and starts the others",
                            record.name));
  if (cannot_stop)
    call_off_stop(state, order.by.who.name, now);
  if (start.autostop)
    set_autostop(state, *start.autostop);
  if (record.phase == cluster_phase::up && working_nodes(record) == record.num_nodes) {
    record.error.reset();
  } else {
    record.retry_until_up |= start.retry_until_up;
    if (record.phase != cluster_phase::provisioning) {
      record.failed_attempts.clear();
      begin_attempt(state, now);
    }
  }
  // A job with no script mounts the cluster's buckets again, if it has any.
  queue_job(state, open_request(state, order, now), {.alternatives = {resources{}}}, order.by.who, now);
  return {};
}

result<void> admit_autostop(cluster& state, const command& order, const autostop_request& wanted,
                            timestamp now) {
  ALOFT_TRY(check_not_leaving(state.record));
  if (state.record.phase == cluster_phase::stopped && wanted.enabled)
    return fail(ec::conflict, fmt::format("cluster {} is stopped", quote(state.record.name)),
                fmt::format("`aloftctl start -i MINUTES {}` starts it with autostop", state.record.name));
  ALOFT_TRY(check_autostop_fits(state, wanted));
  set_autostop(state, wanted);
  open_request(state, order, now);
  return {};
}

} // namespace

result<cluster> found_cluster(const command& launch, const cluster_id& id, timestamp now) {
  const auto* wanted = std::get_if<launch_command>(&launch.action);
  if (wanted == nullptr)
    return fail(no_such_cluster(launch.cluster_name));
  ALOFT_TRY(wanted->offers);
  cluster state{{.id = id,
                 .name = launch.cluster_name,
                 .owner = launch.by.who,
                 .launched_at = now,
                 .since = now,
                 .num_nodes = hosts_for(wanted->job, wanted->offers->at(0)),
                 .writable_paths = wanted->writable_paths,
                 .volumes = wanted->volumes,
                 .offer = wanted->offers->at(0),
                 .race = wanted->race,
                 .retry_until_up = wanted->retry_until_up,
                 .manager = launch.manager}};
  state.offers = std::make_shared<const std::vector<offer>>(*wanted->offers);
  if (const auto& autostop = wanted->job.alternatives.at(0).autostop) {
    ALOFT_TRY(check_autostop_fits(state, autostop));
    set_autostop(state, *autostop);
  }
  state.login = wanted->login;
  begin_attempt(state, now);
  auto& request = open_request(state, launch, now);
  request.view.notices.insert(request.view.notices.end(), wanted->offer_notices.begin(),
                              wanted->offer_notices.end());
  queue_job(state, request, wanted->job, launch.by.who, now);
  return state;
}

result<void> admit(cluster& state, const command& order, timestamp now) {
  if (!order.manager.empty() && order.manager != state.record.manager)
    return fail(ec::not_found,
                fmt::format("cluster {} is not that of {}", quote(state.record.name), order.manager));
  if (!order.by.may_touch(state.record.owner))
    return fail(not_your_cluster(state.record.name));
  ALOFT_TRY(check_leaves_manager_alone(state.record, order));
  if (order.kind() != request_kind::exec)
    recall_backlog(state);
  auto admitted = std::visit(
      overloaded{
          [&](const launch_command& launch) {
            return concealed(admit_launch(state, order, launch, now), launch.job.work.secrets_in_paths);
          },
          [&](const exec_command& exec) { return admit_exec(state, order, exec, now); },
          [&](const cancel_command& cancel) { return admit_cancel(state, order, cancel, now); },
          [&](const down_command& down) { return admit_down(state, order, down, now); },
          [&](const stop_command&) { return admit_stop(state, order, now); },
          [&](const start_command& start) { return admit_start(state, order, start, now); },
          [&](const autostop_command& change) { return admit_autostop(state, order, change.wanted, now); },
      },
      order.action);
  return concealed(std::move(admitted), state.record.secrets_in_paths);
}

result<void> check_fit(const std::string& cluster_name, const offer& node, int num_nodes,
                       const job_request& job, const caller& by) {
  if (node.runs_as_daemon && !by.has_daemon_rights)
    return fail(ec::forbidden,
                fmt::format("jobs on cluster {} have the daemon's own rights", quote(cluster_name)),
                "only root and the daemon's user can run them");
  for (const auto& use : job.work.buckets)
    if (const auto& points = node.bucket_mount_points;
        points && !use.is_copy && std::ranges::count(*points, use.target) == 0)
      return concealed<void>(fail(ec::conflict,
                                  fmt::format("cluster {} was made with no place for a bucket at {}",
                                              quote(cluster_name), quote(use.target)),
                                  "use mode: COPY, or choose another name, or take this one down first"),
                             job.work.secrets_in_paths);
  auto wanted = hosts_for(job, node) > num_nodes ? counted(static_cast<size_t>(job.num_nodes), "node") : "";
  if (wanted.empty()) {
    if (std::ranges::any_of(job.alternatives, [&](const resources& one) { return !misfit(one, node); }))
      return {};
    wanted = *misfit(job.alternatives.at(0), node);
  }
  return fail(
      ec::conflict,
      fmt::format("the task asks for {}, but cluster {} is {}x ({}) on {}", wanted, quote(cluster_name),
                  num_nodes / node.hosts_per_node, shape_of(node), infra_of(node)),
      "a cluster is never resized: choose another name, or take this one down first");
}

failure no_such_cluster(const std::string& name) {
  return {ec::not_found, fmt::format("there is no cluster {}", quote(name)),
          "`aloftctl status` lists your clusters"};
}

failure not_your_cluster(const std::string& name) {
  return {ec::forbidden, fmt::format("cluster {} belongs to another user", quote(name)),
          "only its owner, an admin or a shared workspace's members can use it; for a cluster of your own, "
          "choose another name"};
}

} // namespace aloft
