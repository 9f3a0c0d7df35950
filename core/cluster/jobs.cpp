#include "core/cluster/jobs.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/cluster/job_environment.hpp"
#include "core/cluster/nodes.hpp"
#include "core/cluster/scheduler.hpp"

namespace aloft {
namespace {

/// For the ranks that outlive a failed one, and the jobs of a cluster that is taken down.
constexpr std::chrono::seconds short_grace = 3s;
/// How long a lost node's link is still read: a pod that is being deleted has 30 seconds to speak.
constexpr duration last_output = 35s;
/// After a longer one, the daemon must have been asleep.
constexpr duration longest_pause_between_dials = 1min;
/// For a daemon that was away to learn that a job has ended within its `max_runtime`.
constexpr duration time_to_catch_up = 30s;

std::vector<step_record>& current_steps(job_record& job) {
  return stage_of(job) == stage::setup ? job.setup_steps : job.run_steps;
}

job_state failure_state(const job_record& job) {
  return stage_of(job) == stage::setup ? job_state::failed_setup : job_state::failed;
}

void end_job(job_record& job, job_state state, timestamp now) {
  job.state = state;
  job.ended_at = now;
  job.verdict.reset();
  if (state == job_state::succeeded)
    job.exit_code = 0;
}

void begin_run(job_record& job, timestamp now) {
  job.state = job_state::running;
  job.run_began_at = now;
  for (const auto& place : job.placements)
    job.run_steps.push_back({place.node});
}

step_id id_of(const cluster& state, const job_record& job, size_t rank) {
  return {state.record.id, job.id, stage_of(job), static_cast<int>(rank)};
}

/// The job and the step that an answer is about, unless that step is over.
std::pair<job_record*, step_record*> find_open_step(cluster& state, const step_id& which) {
  const auto found = state.jobs.find(which.job);
  if (found == state.jobs.end())
    return {};
  auto& job = found->second.record;
  if (!is_active(job) || stage_of(job) != which.stage)
    return {};
  auto& step = current_steps(job).at(static_cast<size_t>(which.rank));
  if (step.end)
    return {};
  return {&job, &step};
}

void note_link(cluster& state, const std::string& node, std::string error, timestamp now) {
  if (find_node(state.record, node) == nullptr)
    return;
  auto& progress = state.progress.nodes[node];
  if (progress.link_error.empty() || error.empty()) {
    progress.link_failing_since = now;
    progress.silence = 0s;
  } else if (state.progress.provider_error.empty()) {
    progress.silence += std::clamp(now - progress.link_failed_at, duration{0}, longest_pause_between_dials);
  }
  progress.link_failed_at = now;
  progress.link_error = std::move(error);
}

/// A job whose ranks have all succeeded still fails if what their leftovers wrote may have missed a bucket.
void withdraw_success(const cluster_record& record, job_record& job) {
  if (job.verdict == job_state::succeeded && !std::ranges::all_of(record.buckets, &bucket_use::is_read_only))
    job.verdict.reset();
}

void end_steps_on_lost_nodes(cluster& state, job_record& job, agenda& owed) {
  auto& steps = current_steps(job);
  for (size_t rank = 0; rank < steps.size(); ++rank) {
    auto& step = steps[rank];
    const auto* node = find_node(state.record, step.node);
    if (step.end || (node != nullptr && node->phase == node_phase::ready))
      continue;
    const auto reason =
        node != nullptr && node->phase != node_phase::lost
            ? fmt::format("node {} was stopped", step.node)
            : fmt::format("node {} was lost{}", step.node, node != nullptr ? ": " + node->reason : "");
    withdraw_success(state.record, job);
    stop_job(job, failure_state(job), reason, owed.now);
    const auto id = id_of(state, job, rank);
    if (node != nullptr && state.progress.steps[id].run.in_flight) {
      if (!owed.reached(node->lost_at + last_output))
        continue;
      owed.effects.emplace_back(effects::close_link{node->ref()});
    }
    step.end = step_end{std::nullopt, reason};
    state.progress.steps.erase(id);
  }
}

void stop_if_overdue(const cluster& state, job& active, agenda& owed) {
  const auto& limit = active.work->max_runtime;
  auto& record = active.record;
  if (!limit || !is_active(record) || record.verdict)
    return;
  auto due = record.started_at.value() + *limit;
  if (const auto& resumed_at = state.progress.resumed_at; resumed_at && *resumed_at > *record.started_at)
    due = std::max(due, *resumed_at + time_to_catch_up);
  if (!owed.reached(due))
    return;
  record.overran = true;
  stop_job(record, job_state::failed,
           fmt::format("it ran for longer than its max_runtime of {} s", limit->count()), owed.now);
}

/// Once every rank has ended, what they left is cancelled, and waited for like any step.
bool reopen_steps_with_leftovers(job_record& job) {
  bool reopened = false;
  for (auto& step : job.run_steps) {
    if (step.end->left_processes) {
      step.end.reset();
      job.verdict = job.verdict.value_or(job_state::succeeded);
      reopened = true;
    }
  }
  return reopened;
}

void drive_step(cluster& state, const job& active, size_t rank, agenda& owed, const cluster_policy& policy) {
  const auto& record = active.record;
  const auto& step = steps_of(record, stage_of(record))[rank];
  const auto* node = find_node(state.record, step.node);
  if (step.end || node == nullptr || node->phase != node_phase::ready)
    return;
  const auto id = id_of(state, record, rank);
  auto& progress = state.progress.steps[id];
  const auto begin = [&](retried_call& call) {
    const bool begun = owed.begin(call);
    // Only the provider can tell a broken link from a lost node.
    if (begun && call.failures > 0)
      owed.effects.emplace_back(effects::to_provider{node->account, effects::refresh{}});
    return begun;
  };
  if (record.verdict && !progress.cancelled) {
    const bool by_user = (record.verdict == job_state::cancelled || record.overran) &&
                         state.record.phase < cluster_phase::stopping;
    const auto grace = by_user ? policy.cancel_grace : std::min(policy.cancel_grace, short_grace);
    if (begin(progress.cancel))
      owed.effects.emplace_back(effects::cancel{node->ref(), id, grace});
  } else if (begin(progress.run)) {
    // After a cancel, this only collects the step's output and its end.
    owed.effects.emplace_back(effects::run{node->ref(), make_step(state.record, active, id)});
  }
}

} // namespace

bool is_active(const job_record& job) {
  return job.state == job_state::setting_up || job.state == job_state::running;
}

bool has_unfinished_jobs(const cluster& state) {
  return state.backlog.size() > 0 || std::ranges::any_of(state.jobs, [](const auto& entry) {
           return !is_over(entry.second.record.state);
         });
}

stage stage_of(const job_record& job) {
  return job.run_steps.empty() ? stage::setup : stage::run;
}

const std::vector<step_record>& steps_of(const job_record& job, stage which) {
  return which == stage::setup ? job.setup_steps : job.run_steps;
}

void start_job(const cluster_record& record, job& started, timestamp now) {
  auto& job = started.record;
  const auto& work = *started.work;
  job.started_at = now;
  job.reason.reset();
  // Buckets go to every node, and later jobs wait for that.
  const bool others_need_files = !work.buckets.empty() || (work.files_for_all_nodes && !work.files.empty() &&
                                                           job.num_nodes < record.num_nodes);
  if (work.run && !work.setup && !others_need_files)
    return begin_run(job, now);
  job.state = job_state::setting_up;
  for (const auto& node : record.nodes)
    if (node.phase == node_phase::ready)
      job.setup_steps.push_back({node.name});
}

void stop_job(job_record& job, job_state verdict, std::string reason, timestamp now) {
  if (is_over(job.state) || job.verdict)
    return;
  job.reason = std::move(reason);
  if (job.state == job_state::pending)
    end_job(job, verdict, now);
  else
    job.verdict = verdict;
}

void abandon_jobs(cluster& state, job_state verdict, const std::string& reason, timestamp now) {
  recall_backlog(state);
  for (auto& [id, job] : state.jobs) {
    stop_job(job.record, verdict, reason, now);
    if (job.record.verdict)
      end_job(job.record, *job.record.verdict, now);
  }
  state.progress.steps.clear();
}

void settle_jobs(cluster& state, agenda& owed) {
  for (auto& [id, job] : state.jobs) {
    auto& record = job.record;
    // Again after each move, since the nodes of its next steps may be lost already.
    while (is_active(record)) {
      end_steps_on_lost_nodes(state, record, owed);
      if (!std::ranges::all_of(current_steps(record),
                               [](const step_record& step) { return step.end.has_value(); }))
        break;
      if (!record.verdict && stage_of(record) == stage::setup && job.work->run)
        begin_run(record, owed.now);
      else if (!reopen_steps_with_leftovers(record))
        end_job(record, record.verdict.value_or(job_state::succeeded), owed.now);
    }
    stop_if_overdue(state, job, owed);
  }
}

void drive_steps(cluster& state, agenda& owed, const cluster_policy& policy) {
  for (const auto& [id, job] : state.jobs)
    if (is_active(job.record))
      for (size_t rank = 0; rank < steps_of(job.record, stage_of(job.record)).size(); ++rank)
        drive_step(state, job, rank, owed, policy);
}

void on_step_started(cluster& state, const events::step_started& news, timestamp now) {
  const auto [job, step] = find_open_step(state, news.step);
  if (step == nullptr)
    return;
  auto& progress = state.progress.steps[news.step];
  progress.started_at = progress.started_at.value_or(now);
  progress.run.failures = 0;
  note_link(state, step->node, "", now);
}

void on_step_returned(cluster& state, const events::step_returned& news, timestamp now) {
  const auto [job, step] = find_open_step(state, news.step);
  if (step == nullptr)
    return;
  if (!news.outcome) {
    auto& call = state.progress.steps[news.step].run;
    call.failed(now, 100ms, 15s);
    // Proxies cut long connections as a matter of course, so one break is not yet news.
    if (call.failures > 1)
      note_link(state, step->node, news.outcome.error().message, now);
    return;
  }
  const auto& end = step->end.emplace(*news.outcome);
  state.progress.steps.erase(news.step);
  note_link(state, step->node, "", now);
  // Not before they have worked, or a mount that cannot would fail all later jobs.
  if (const auto& work = state.jobs.at(job->id).work;
      work && end.exit_code && news.step.stage == stage::setup)
    state.record.buckets = lasting_mounts(state.record.buckets, work->buckets);
  if (!end.exit_code)
    withdraw_success(state.record, *job);
  if (end.exit_code == 0 || job->verdict)
    return;
  const auto what =
      end.exit_code ? fmt::format("exited with code {}", *end.exit_code) : "failed: " + end.reason;
  const auto where = current_steps(*job).size() > 1 ? fmt::format(" on rank {}", news.step.rank) : "";
  job->exit_code = end.exit_code;
  stop_job(*job, failure_state(*job), fmt::format("{}{} {}", name_of(news.step.stage), where, what), now);
}

void on_step_cancelled(cluster& state, const events::step_cancelled& news, timestamp now) {
  const auto [job, step] = find_open_step(state, news.step);
  if (step == nullptr)
    return;
  auto& progress = state.progress.steps[news.step];
  progress.cancelled = news.outcome.has_value();
  progress.cancel.failed(now, 100ms, 15s);
  note_link(state, step->node, news.outcome ? "" : news.outcome.error().message, now);
}

} // namespace aloft
