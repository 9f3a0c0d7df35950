#include "simulation/simulation.hpp"

#include <algorithm>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/scheduler/test_coordinator.hpp>
#include <fmt/core.h>
#include <spdlog/cfg/env.h>
#include <spdlog/common.h>

#include "core/base/ensure.hpp"

namespace aloft::testing {
namespace {

job_request job_for(const task_shape& task) {
  resources wanted;
  wanted.ports = task.ports;
  wanted.autostop = task.autostop;
  if (task.gpus > 0)
    wanted.accelerators = accelerator_request{"H100", static_cast<double>(task.gpus)};
  return {std::nullopt, task.nodes, {wanted}, {task.setup, task.run, {{"TOKEN", "a-secret"}}}};
}

offer offer_for(const task_shape& task, const std::string& account_name) {
  return {.account = {"sim", account_name},
          .region = account_name,
          .cpus = 2,
          .memory_gib = 8,
          .accelerator = task.gpus > 0 ? "H100" : "",
          .accelerator_count = task.gpus,
          .spot = account_name == "spot",
          .price_usd_per_hour = !task.is_rented          ? 0.0
                                : account_name == "spot" ? 0.6
                                                         : 2.0,
          .patience = 10s,
          .settling_time = faulty_cloud::settling_time,
          .ports = task.ports,
          .can_stop = task.is_rented && task.can_stop,
          .can_end_itself = task.is_rented,
          .refusal_memory = task.is_rented ? 3min : 0min,
          .boot_patience = task.is_rented ? std::optional{10min} : std::nullopt};
}

} // namespace

struct simulation::actor_runtime {
  struct configuration : caf::actor_system_config {
    configuration() {
      set("scheduler.policy", caf::atom("testing"));
      // One message a step, so that a crash can come between any two.
      set("scheduler.max-throughput", size_t{1});
      set("logger.inline-output", true);
    }
  };

  explicit actor_runtime(timestamp now) : began_at{now} { system.await_actors_before_shutdown(false); }

  timestamp next_timer() const {
    const auto& timers = scheduler.clock().schedule();
    return timers.empty() ? timestamp::max()
                          : began_at + std::chrono::ceil<duration>(timers.begin()->first - origin);
  }

  void move_to(timestamp then) {
    scheduler.advance_time(origin + (then - began_at) - scheduler.clock().now());
  }

  configuration config;
  caf::actor_system system{config};
  caf::scheduler::test_coordinator& scheduler =
      dynamic_cast<caf::scheduler::test_coordinator&>(system.scheduler());
  timestamp began_at;
  caf::actor_clock::time_point origin = scheduler.clock().now();
};

launch_command launch_for(const task_shape& task) {
  std::vector<offer> offers;
  for (const auto& account_name : task.accounts)
    offers.push_back(offer_for(task, account_name));
  return {.job = job_for(task), .offers = offers, .retry_until_up = task.retry_until_up, .race = task.race};
}

simulation::simulation(std::uint64_t seed, managed::policy job_limits)
    : time{seed},
      records{disk, storage::cipher{std::string(storage::cipher::key_bytes, 'k')}},
      world_{
          .providers = cloud,
          .volumes = cloud,
          .nodes = cloud,
          .planner = planner,
          .records = records,
          .write = [this](storage::batch changes, auto done) { write(std::move(changes), done); },
          .now = [this] { return time.now(); },
          .new_cluster_id = [this] { return cluster_id{fmt::format("c{}", ++clusters_made_)}; },
          .changed = [](const cluster_id&) {},
          .broken =
              [this](const std::string& cause) { cloud.violations.push_back("the registry died: " + cause); },
          .policy = {.budgets = &budgets},
          .job_limits = job_limits} {
  // SPDLOG_LEVEL=info shows the daemon's log.
  ::setenv("SPDLOG_LEVEL", "off", 0);
  spdlog::cfg::load_env_levels();
  cloud.on_create = [this](const create_request& request) { check_intent_is_stored(request); };
  cloud.on_volume_call = [this](const volume_record& subject) {
    if (!disk.entries.contains("volume/" + subject.token))
      cloud.violations.push_back("a volume's call was made before its intent was stored: " + subject.token);
  };
  crash_and_restart_daemon();
}

simulation::~simulation() {
  stop_daemon();
}

void simulation::write(storage::batch changes, actors::callback<result<void>> done) {
  ++writes;
  if (disk_is_full)
    return time.in_daemon_after(1ms, [done] { done(fail(ec::no_space, "the disk is full")); });
  // A crash may come before the write lands, or between that and the word of it.
  const auto delay = disk_lies ? duration{5s} : time.between(100us, 20ms);
  time.in_daemon_after(delay, [this, changes] { (void)disk.write(changes); });
  time.in_daemon_after(disk_lies ? 1ms : delay + 1ms, [done] { done({}); });
}

void simulation::check_intent_is_stored(const create_request& request) {
  const auto stored = records.load_cluster(request.cluster_id).value();
  const auto is_stored = [&](const std::string& name) {
    bool is_there = false;
    for_each_node(stored->record, [&](const node_record& node) { is_there |= node.name == name; });
    return is_there;
  };
  if (!stored || !std::ranges::all_of(request.node_names, is_stored))
    cloud.violations.push_back("a create was sent before its intent was stored: " + request.token.text);
}

void simulation::stop_daemon() {
  if (!runtime_)
    return;
  // The actors must be wound up, and what they do on their way out must not reach the world.
  const auto real_write = std::exchange(world_.write, [](auto, auto) {});
  cloud.is_deaf = true;
  control_.reset();
  runtime_->scheduler.run();
  runtime_->scheduler.clock().cancel_all();
  time.crash();
  cloud.daemon_died();
  runtime_->scheduler.run();
  runtime_.reset();
  cloud.is_deaf = false;
  world_.write = real_write;
}

void simulation::crash_and_restart_daemon(bool held, duration away) {
  stop_daemon();
  const auto back_at = time.now() + away;
  while (time.next_due() < back_at) {
    time.move_to(time.next_due());
    time.run_next();
  }
  time.move_to(back_at);
  runtime_ = std::make_unique<actor_runtime>(time.now());
  control_ = actors::control_plane::start(runtime_->system, world_, held).value();
  for (const auto& [id, order] : sent_)
    if (!answers.contains(id))
      resend(id);
  for (size_t i = 0; i < volume_orders_.size(); ++i)
    if (!volume_answers[i])
      send_volume_order(i);
  for (size_t i = 0; i < managed_orders_.size(); ++i)
    if (!receipts[i])
      send_managed_order(i);
}

request_id simulation::submit(const std::string& name, decltype(command::action) action) {
  const request_id id{fmt::format("request-{}", sent_.size() + 1)};
  sent_.emplace(id, command{id, name, client, {}, std::move(action)});
  resend(id);
  return id;
}

void simulation::resend(const request_id& id) {
  control_->submit(sent_.at(id), [this, id](const result<api::request>& answer) {
    if (!cloud.is_deaf)
      answers.insert_or_assign(id, answer);
  });
}

request_id simulation::launch(const std::string& name, const task_shape& task) {
  auto placed = task;
  std::vector<volume_use> uses;
  for (const auto& volume_name : task.volumes) {
    const auto backing = volume(volume_name).value_or(volume_record{}).backing.value_or(volume_backing{});
    uses.push_back(
        {.target = "/" + volume_name, .access = backing.access, .name = volume_name, .id = backing.id});
    placed.race = 1;
    if (!volume_name.empty())
      placed.accounts = {"east"};
  }
  auto wanted = launch_for(placed);
  wanted.volumes = uses;
  return submit(name, std::move(wanted));
}

size_t simulation::manage(actors::managed_order order) {
  managed_orders_.push_back(std::move(order));
  receipts.emplace_back();
  send_managed_order(receipts.size() - 1);
  return receipts.size() - 1;
}

void simulation::send_managed_order(size_t position) {
  control_->manage(managed_orders_[position],
                   [this, position](const result<actors::managed_receipt>& receipt) {
                     if (!cloud.is_deaf)
                       receipts[position] = receipt;
                   });
}

request_id simulation::exec(const std::string& name, const task_shape& task) {
  return submit(name, exec_command{job_for(task)});
}

request_id simulation::cancel(const std::string& name, std::vector<job_id> jobs) {
  const bool all = jobs.empty();
  return submit(name, cancel_command{std::move(jobs), all});
}

request_id simulation::down(const std::string& name, bool purge) {
  return submit(name, down_command{purge});
}

request_id simulation::stop(const std::string& name) {
  return submit(name, stop_command{});
}

request_id simulation::start(const std::string& name, const start_command& how) {
  return submit(name, how);
}

request_id simulation::autostop(const std::string& name, const autostop_request& wanted) {
  return submit(name, autostop_command{wanted});
}

bool simulation::step(timestamp limit) {
  auto& jobs = runtime_->scheduler.jobs;
  const bool world_is_due = time.next_due() <= time.now();
  if (!jobs.empty() && !(world_is_due && time.chance(0.3))) {
    std::swap(jobs.front(), jobs[time.below(jobs.size())]);
    runtime_->scheduler.run_once();
    return true;
  }
  const auto next = std::min(time.next_due(), runtime_->next_timer());
  if (next == timestamp::max() || next > limit)
    return false;
  time.move_to(next);
  runtime_->move_to(time.now());
  if (time.next_due() <= time.now())
    time.run_next();
  return true;
}

bool simulation::run_until(const std::function<bool()>& condition, duration limit) {
  const auto end = time.now() + limit;
  while (!condition()) {
    if (!step(end)) {
      time.move_to(end);
      runtime_->move_to(end);
      return false;
    }
  }
  return true;
}

void simulation::run_for(duration span) {
  run_until([] { return false; }, span);
}

api::request simulation::finish(const request_id& id) {
  ensure(run_until([&] { return answers.contains(id); }), "a request is answered");
  if (!answers.at(id))
    throw std::runtime_error{"refused: " + answers.at(id).error().message};
  ensure(run_until([&] { return is_over(request(id).value().state); }), "a request ends");
  // The write has landed; the word of it has yet to reach the registry.
  run_for(5ms);
  return request(id).value();
}

std::optional<api::cluster> simulation::status(const std::string& name) {
  std::optional<std::vector<actors::summary_ptr>> found;
  control_->find_clusters({{name}, client}, [&](auto summaries) { found = std::move(summaries); });
  ensure(run_until([&] { return found.has_value(); }, 0s), "status needs no time to pass");
  return found->empty() ? std::nullopt : std::optional{found->front()->view};
}

result<void> simulation::health() {
  std::optional<result<void>> answer;
  control_->check_health([&](const result<void>& health) { answer = health; });
  ensure(run_until([&] { return answer.has_value(); }, 0s), "the health check needs no time to pass");
  return *answer;
}

std::optional<api::request> simulation::request(const request_id& id) const {
  const auto found = records.find_request(id).value();
  return found ? std::optional{found->view} : std::nullopt;
}

cluster_id simulation::id_of(const std::string& name) const {
  const auto requests = records.requests(std::nullopt, SIZE_MAX).value();
  const auto latest =
      std::ranges::find(requests, name, [](const request_record& one) { return one.view.target; });
  ensure(latest != requests.end(), "the cluster has had a request");
  return latest->view.cluster_id;
}

job_record simulation::job(const std::string& name, job_id id) const {
  return records.find_job(id_of(name), id).value().value();
}

cluster_record simulation::record(const std::string& name) const {
  return records.find_cluster(id_of(name)).value().value();
}

std::vector<std::string> simulation::broken_promises() const {
  auto broken = cloud.violations;
  std::set<std::string> tracked;
  const auto live = records.live_clusters().value();
  for (const auto& id : live) {
    const auto state = records.load_cluster(id).value().value();
    const auto& record = state.record;
    if (record.phase != cluster_phase::up && record.phase != cluster_phase::failed &&
        record.phase != cluster_phase::stopped)
      broken.push_back(fmt::format("{} is stuck in {}", record.name, name_of(record.phase)));
    if (!record.retiring.empty() || !record.rivals.empty() || !state.jobs.empty() ||
        std::ssize(record.nodes) != record.num_nodes)
      broken.push_back(record.name + " has work left, or the wrong number of nodes");
    for (const auto& node : record.nodes) {
      tracked.insert(node.name);
      const auto machine = cloud.machines.find(node.name);
      const auto truth = machine == cloud.machines.end() ? instance_state::gone : machine->second.seen.state;
      if ((node.phase == node_phase::ready && truth != instance_state::running) ||
          (node.phase == node_phase::stopped && truth != instance_state::stopped))
        broken.push_back(node.name + " is not as its record says, and aloft has not noticed");
      if (node.phase == node_phase::ready && truth == instance_state::running && machine->second.armed &&
          !record.autostop)
        broken.push_back(node.name + " would end itself, though its cluster has no autostop");
      if (record.phase == cluster_phase::stopped && truth <= instance_state::running)
        broken.push_back(node.name + " runs, though its cluster is stopped");
    }
    if (record.autostop)
      broken.push_back(record.name + " has outlasted its autostop");
  }
  for (const auto& [name, machine] : cloud.machines)
    if (!tracked.contains(name))
      broken.push_back(name + " is leaked");
  check_volumes_and_footholds(broken);

  for (const auto& [id, order] : sent_) {
    const auto stored = request(id);
    if (!answers.contains(id) || answers.at(id).has_value() != stored.has_value() ||
        (stored && !is_over(stored->state)))
      broken.push_back(id.text + " was lost, never ended, or was stored though it was refused");
    if (!stored || order.kind() > request_kind::exec || stored->jobs.empty())
      continue;
    if (stored->jobs != answers.at(id).value_or(api::request{}).jobs)
      broken.push_back(id.text + " took effect twice");
    const auto job = records.find_job(stored->cluster_id, stored->jobs.at(0)).value().value();
    for (int rank = 0; job.state == job_state::succeeded && rank < job.num_nodes; ++rank)
      if (!cloud.starts.contains({stored->cluster_id, job.id, stage::run, rank}))
        broken.push_back(fmt::format("the job of {} succeeded without running on rank {}", id.text, rank));
  }
  return broken;
}

} // namespace aloft::testing
