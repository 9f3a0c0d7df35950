#include <algorithm>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/console.hpp"
#include "ctl/managed_jobs.hpp"
#include "ctl/requests.hpp"

namespace aloft::ctl {
namespace {

using job_list = std::vector<api::managed_job>;

result<std::vector<managed_state>> read_states(const arguments& given) {
  std::vector<managed_state> states;
  for (const auto& text : given.all("state")) {
    for (const auto word : split(text, ',')) {
      const auto state = enumerator_named<managed_state>(to_lower(word));
      if (!state)
        return fail(
            ec::invalid, quote(word) + " is not a managed job's state",
            "there are pending, starting, setting_up, running, recovering, cancelling, succeeded, failed, "
            "failed_setup and cancelled");
      states.push_back(*state);
    }
  }
  return states;
}

outcome queue_of_jobs(const arguments& given) {
  auto ids = read_job_ids(given.words);
  const auto states = read_states(given);
  if (!ids || !states) {
    const auto& why = ids ? states.error() : ids.error();
    return usage_error(why.message, why.hint);
  }
  const bool is_filtered = !ids->empty() || !states->empty();
  auto target = fmt::format("/v1/jobs?all_users={}&skip_finished={}", given.has("all-users") || !ids->empty(),
                            given.has("skip-finished"));
  if (const auto limit = given.value("limit"); limit || given.has("all") || is_filtered)
    target += "&limit=" + limit.value_or(std::to_string(many));
  if (const auto name = given.value("name"))
    target += "&name=" + percent_encode(*name);
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(reply, daemon.call({"GET", target}));
  if (given.wants_json() && !is_filtered) {
    print(reply += '\n');
    return done;
  }
  ALOFT_LET(jobs, client::decode<job_list>(reply));
  std::ranges::sort(*ids);
  std::erase_if(jobs, [&](const api::managed_job& job) {
    return (!ids->empty() && !std::ranges::binary_search(*ids, job.id)) ||
           (!states->empty() && std::ranges::count(*states, job.state) == 0);
  });
  if (given.wants_json())
    print(to_json(jobs) + '\n');
  else if (jobs.empty())
    say("no managed jobs");
  else
    print_jobs(jobs, {given.has("verbose"), given.has("all-users"), !is_filtered && !given.has("verbose")});
  return jobs.empty() && !ids->empty() ? job_not_found : done;
}

/// The newest, or the newest of a name.
result<managed_id> newest_job(client& daemon, const std::optional<std::string>& name) {
  ALOFT_LET(jobs, daemon.get<job_list>("/v1/jobs?limit=1" + (name ? "&name=" + percent_encode(*name) : "")));
  if (jobs.empty())
    return fail(ec::not_found, "you have no managed job" + (name ? " named " + quote(*name) : ""),
                "`aloftctl jobs launch` submits one");
  return jobs.front().id;
}

outcome show_job(const arguments& given, std::optional<managed_id> named) {
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(id, named ? *named : newest_job(daemon, given.value("name")));
  if (given.has("attempts") || given.has("controller") || given.has("status") || given.wants_json()) {
    ALOFT_LET(job, daemon.get<api::managed_job>(fmt::format("/v1/jobs/{}", id)));
    if (given.wants_json())
      print(to_json(job) + '\n');
    else if (!given.has("status"))
      print_attempts(job);
    say(describe(job));
    return given.has("status") ? exit_code_for(job.state) : done;
  }
  const auto tail = given.value("tail");
  ALOFT_LET(job, show_attempts(daemon, {.job = id,
                                        .task = given.words.size() > 1 ? given.words[1] : given.value("task"),
                                        .attempt = parse_number<size_t>(given.value("attempt").value_or("")),
                                        .follow = !given.has("no-follow"),
                                        .tail = tail == "0" ? std::nullopt : tail}));
  return exit_code_for(job.state);
}

outcome logs_of_job(const arguments& given) {
  const auto id = given.words.empty() ? std::nullopt : parse_number<managed_id>(given.words.front());
  if (!given.words.empty() && (!id || given.has("name")))
    return usage_error("give a job's number, or its name with -n", "`aloftctl jobs queue` lists the jobs");
  if (parse_number<int>(given.value("attempt").value_or("1")) == 0)
    return usage_error("attempts count from 1");
  const auto code = show_job(given, id);
  if (code || code.error().code != ec::not_found)
    return code;
  report(code.error());
  return job_not_found;
}

outcome cancel_jobs(const arguments& given) {
  const auto ids = read_job_ids(given.words);
  const auto sweeps = read_job_ids(given.all("sweep"));
  if (!ids || !sweeps) {
    const auto& why = ids ? sweeps.error() : ids.error();
    return usage_error(why.message, why.hint);
  }
  api::job_selection which{
      *ids, *sweeps, given.value("name"), given.value("pool"), given.has("all"), given.has("all-users")};
  std::vector<std::string> parts;
  if (!ids->empty())
    parts.push_back(fmt::format("managed job{} {}", ids->size() > 1 ? "s" : "", some_of(given.words)));
  if (!sweeps->empty())
    parts.push_back("the sweep of job " + some_of(given.all("sweep")));
  if (which.name)
    parts.push_back("the managed jobs named " + quote(*which.name));
  if (which.pool)
    parts.push_back("the jobs of the pool " + quote(*which.pool));
  if (which.all || (which.all_users && parts.empty())) {
    which.all = true;
    parts.emplace_back(which.all_users ? "everybody's managed jobs" : "all of your managed jobs");
  }
  if (parts.size() != 1)
    return usage_error("say in one way which jobs to cancel",
                       "give their numbers, --sweep, --name, --pool or --all");
  ALOFT_LET(daemon, client::locate());
  if (!given.has("yes")) {
    // A job that does not exist is not asked about.
    for (const auto id : ids->empty() ? *sweeps : *ids)
      ALOFT_TRY(daemon.call({"GET", fmt::format("/v1/jobs/{}", id)}));
    ALOFT_TRY(confirm("cancel " + parts.front(), default_answer::no));
  }
  ALOFT_LET(cancelled, daemon.post<std::vector<managed_id>>("/v1/jobs/cancellations", to_json(which)));
  if (cancelled.empty()) {
    say("nothing to cancel: no unfinished job matches " + parts.front());
  } else if (given.has("async")) {
    say("cancelling " + counted(cancelled.size(), "managed job"));
  } else {
    on_interrupt_say("detached; the jobs are still being cancelled");
    ALOFT_LET(ended, await_ends(daemon, cancelled));
    say(ended.size() == 1 ? describe(ended.front()) : "managed jobs: " + count_by_state(ended));
  }
  if (given.wants_json())
    print(fmt::format("{{\"jobs\":{}}}\n", to_json(cancelled)));
  return done;
}

using namespace flags;

constexpr option jobs_launch_options[] = {
    detach,
    yes,
    {"async", 0, "", "The same as --detach-run"},
    {"job-recovery", 0, "STRATEGY", "After a preemption: EAGER_NEXT_REGION (the default) or FAILOVER"},
    {"deadline", 0, "TIME", "Use spot machines for as long as it can still end by then: 36h, or RFC 3339"},
    {"after", 0, "JOB", "Wait until that job, or range of jobs, has succeeded; may be repeated"},
    {"num-jobs", 0, "N", "Submit N jobs, each with its SKYPILOT_JOB_RANK"},
    {"sweep", 0, "NAME=A,B,...", "One job for each value; repeated, one for each combination"},
    {"max-parallel", 0, "N", "How many jobs of the sweep may be under way at once"},
    {"pool", 'p', "NAME", "Run on that pool's workers"},
    {"dryrun", 0, "", "Show where it could run, and submit nothing"},
    {"all-clouds", 0, "", "With --dryrun, price every cloud; it needs no credentials"},
    {"optimize", 0, "GOAL", "What to minimise: cost (the default) or time"},
    output,
    workspace,
};

constexpr option jobs_queue_options[] = {
    {"skip-finished", 's', "", "Show only jobs that have not ended"},
    {"state", 0, "STATE,...", "Show only jobs in these states"},
    {"name", 'n', "NAME", "Show only jobs of that name"},
    {"limit", 'l', "N", "How many finished jobs to show (50); a sweep is never cut short"},
    {"all", 'a', "", "Show all finished jobs"},
    {"verbose", 'v', "", "Show all columns, and each job of a sweep"},
    {"refresh", 'r', "", "Changes nothing, as the queue is always up to date"},
    all_users,
    output,
    lacks_config,
};

constexpr option jobs_logs_options[] = {
    {"name", 'n', "NAME", "The newest job of that name"},
    {"task", 0, "TASK", "Only this task of a pipeline, by name or by position from 0"},
    {"attempt", 0, "N", "Only this attempt, from 1"},
    {"follow", 'f', "", "Follow until the job ends (the default)"},
    {"no-follow", 0, "", "Print what there is so far"},
    {"tail", 0, "N", "Start at the last N lines of the last attempt; 0 is all"},
    {"attempts", 0, "", "List the attempts instead: where each ran, and how it ended"},
    {"controller", 0, "", "The same as --attempts"},
    {"status", 0, "", "Print only how the job stands"},
    {"refresh", 'r', "", "Changes nothing, as the daemon keeps the logs"},
    output,
    lacks_config,
    {"sync-down", 's'},
};

constexpr option jobs_cancel_options[] = {
    {"name", 'n', "NAME", "All jobs of that name"},
    {"sweep", 0, "JOB", "All jobs that were submitted with that one"},
    {"pool", 'p', "NAME", "All jobs of that pool"},
    {"all", 'a', "", "All of your jobs"},
    all_users,
    yes,
    {"async", 0, "", "Return once it is stored"},
    output,
    lacks_config,
};

constexpr command jobs_table[] = {
    {"jobs launch", "(TASK.yaml | COMMAND...)", 1, many, launch_jobs,
     "Submit a job that gets a cluster, and recovers from preemption",
     "The daemon launches a cluster, runs the task, keeps its log and deletes the cluster. A file may hold "
     "a\n"
     "pipeline of several tasks. Ctrl-C detaches, and cancels nothing.",
     jobs_launch_options, true,
     "jobs launch -y --infra local 'echo hello'\n"
     "jobs launch -d --gpus H100:8 --deadline 36h --estimated-runtime 20h train.yaml\n"
     "jobs launch -d --sweep LR=0.1,0.01 --sweep SEED=1,2,3 --max-parallel 2 train.yaml"},
    {"jobs queue", "[JOB...]", 0, many, queue_of_jobs, "List managed jobs, newest first",
     "Shows all that are unfinished, and what each waits for. A sweep is one row, unless its jobs are named.",
     jobs_queue_options, false, "jobs queue\njobs queue 20-29\njobs queue --state failed -o json"},
    {"jobs logs", "[JOB [TASK]]", 0, 2, logs_of_job, "Show the output of a managed job's attempts",
     "Shows your newest job unless one is named. Exits with 0 if it succeeded, 100 if it failed, 101 if it "
     "is\n"
     "unfinished, 102 if it is not found, 103 if it was cancelled.",
     jobs_logs_options, false, "jobs logs 12\njobs logs -n train --tail 20\njobs logs --attempts 12"},
    {"jobs cancel", "[JOB...]", 0, many, cancel_jobs, "Cancel managed jobs",
     "Returns when their processes have ended and their clusters are gone.", jobs_cancel_options, false,
     "jobs cancel 12\njobs cancel -y 20-29\njobs cancel --all"},
};

} // namespace

std::span<const command> job_commands() {
  return jobs_table;
}

} // namespace aloft::ctl
