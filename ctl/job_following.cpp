#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/console.hpp"
#include "ctl/follow.hpp"
#include "ctl/managed_jobs.hpp"

namespace aloft::ctl {
namespace {

/// Follows the job until `is_enough` says so, or it is over.
template <class Test>
result<api::managed_job> follow_until(client& daemon, managed_id id, Test is_enough) {
  api::managed_job job;
  bool has_left = false;
  const auto on_line = [&](std::string_view line) -> result<bool> {
    ALOFT_LET(update, client::decode<api::managed_job>(line));
    job = std::move(update);
    has_left = !is_over(job.state) && is_enough(job);
    // The daemon streams on until the job is over, and only a failure hangs up before that.
    return has_left ? fail(ec::failed, "enough") : result<bool>{is_over(job.state)};
  };
  const auto streamed = daemon.stream([&] { return fmt::format("/v1/jobs/{}?follow=true", id); }, on_line);
  if (!has_left)
    ALOFT_TRY(streamed);
  return job;
}

result<size_t> find_task(const api::managed_job& job, const std::string& wanted) {
  const auto named = std::ranges::find(job.tasks, wanted, &api::managed_task::name);
  const auto position = named != job.tasks.end() ? static_cast<size_t>(named - job.tasks.begin())
                                                 : parse_number<size_t>(wanted).value_or(job.tasks.size());
  if (position < job.tasks.size())
    return position;
  std::vector<std::string> names;
  for (const auto& task : job.tasks)
    names.push_back(task.name);
  return fail(ec::not_found, fmt::format("managed job {} has no task {}", job.id, quote(wanted)),
              "its tasks are " + join(names, ", "));
}

/// Hands out a job's attempts as they began, each once.
class attempt_cursor {
public:
  attempt_cursor(const api::managed_job& job, std::optional<size_t> task, const attempts_query& query)
      : shown_(job.tasks.size()), task_{task}, only_{query.attempt} {
    // The last lines of a job are those of its last attempt.
    for (size_t i = 0; i < shown_.size(); ++i)
      shown_[i] = only_ ? *only_ - 1 : query.tail ? std::max<size_t>(job.tasks[i].attempts.size(), 1) - 1 : 0;
  }

  /// The task whose next attempt is the earliest.
  std::optional<size_t> peek(const api::managed_job& job) const {
    std::optional<size_t> best;
    for (size_t i = 0; i < shown_.size(); ++i)
      if (i == task_.value_or(i) &&
          shown_[i] < std::min(job.tasks[i].attempts.size(), only_.value_or(SIZE_MAX)) &&
          (!best ||
           job.tasks[i].attempts[shown_[i]].started_at < job.tasks[*best].attempts[shown_[*best]].started_at))
        best = i;
    return best;
  }

  size_t take(size_t task) { return shown_[task]++; }

private:
  std::vector<size_t> shown_;
  std::optional<size_t> task_;
  std::optional<size_t> only_;
};

bool has_open_attempt(const api::managed_task& task) {
  return !task.attempts.empty() && !task.attempts.back().ended_at;
}

} // namespace

std::string describe(const api::managed_job& job) {
  if (job.state == managed_state::cancelled && job.reason.value_or("").starts_with("cancelled "))
    return fmt::format("managed job {} was {}", job.id, *job.reason);
  // Its state stays what it was until the cluster has gone.
  if ((job.state == managed_state::running || job.state == managed_state::setting_up) && job.reason &&
      std::ranges::none_of(job.tasks, has_open_attempt))
    return fmt::format("managed job {}: {}", job.id, *job.reason);
  const auto state = job.state == managed_state::failed_setup ? "failed in setup"
                     : job.state == managed_state::setting_up ? "is setting up"
                     : job.state == managed_state::cancelled  ? "was cancelled"
                     : is_over(job.state)                     ? std::string{name_of(job.state)}
                                                              : fmt::format("is {}", name_of(job.state));
  return fmt::format("managed job {} {}{}", job.id, state, job.reason ? ": " + *job.reason : "");
}

exit_code exit_code_for(managed_state state) {
  if (!is_over(state))
    return job_unfinished;
  if (state == managed_state::cancelled)
    return job_cancelled;
  return state == managed_state::succeeded ? done : job_failed;
}

result<api::managed_job> show_attempts(client& daemon, const attempts_query& query) {
  const auto target = fmt::format("/v1/jobs/{}", query.job);
  ALOFT_LET(job, daemon.get<api::managed_job>(target));
  std::optional<size_t> only_task;
  if (query.task) {
    ALOFT_LET(position, find_task(job, *query.task));
    only_task = position;
  }
  attempt_cursor cursor{job, only_task, query};
  if (query.attempt && !cursor.peek(job))
    return fail(ec::not_found, fmt::format("managed job {} has no attempt {}", job.id, *query.attempt),
                fmt::format("`aloftctl jobs logs --attempts {}` lists them", job.id));
  on_interrupt_say(
      fmt::format("detached; managed job {0} carries on\nfollow it:  aloftctl jobs logs {0}\n"
                  "cancel it:  aloftctl jobs cancel {0}",
                  job.id));
  const auto has_news = [&](const api::managed_job& now) {
    if (cursor.peek(now) || (only_task && is_over(now.tasks[*only_task].state)))
      return true;
    show_progress(describe(now));
    return false;
  };
  while (true) {
    if (query.follow && !query.attempt && !cursor.peek(job)) {
      ALOFT_LET(later, follow_until(daemon, job.id, has_news));
      job = std::move(later);
    }
    end_progress();
    const auto position = cursor.peek(job);
    if (!position)
      break;
    const auto& task = job.tasks[*position];
    const auto number = cursor.take(*position);
    const auto& attempt = task.attempts[number];
    say(fmt::format("{}, attempt {}, on {} ({})", task.name, number + 1, attempt.cluster, attempt.infra));
    ALOFT_TRY(
        show_log(daemon, {attempt.cluster, attempt.job, attempt.cluster_id, query.follow, query.tail, true}));
  }
  say(describe(job));
  return job;
}

result<std::vector<api::managed_job>> await_ends(client& daemon, const std::vector<managed_id>& jobs) {
  std::vector<api::managed_job> ended;
  const auto show = [&](const api::managed_job& job) {
    if (jobs.size() == 1)
      show_progress(describe(job));
    else
      show_progress(fmt::format("waiting for {} to end", counted(jobs.size(), "managed job")),
                    fmt::format("{} have", ended.size()));
    return false;
  };
  for (const auto id : jobs) {
    ALOFT_LET(job, follow_until(daemon, id, show));
    ended.push_back(std::move(job));
  }
  end_progress();
  return ended;
}

} // namespace aloft::ctl
