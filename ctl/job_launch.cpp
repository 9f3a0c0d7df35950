#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "core/task/values.hpp"
#include "ctl/console.hpp"
#include "ctl/managed_jobs.hpp"
#include "ctl/task_arguments.hpp"
#include "ctl/task_files.hpp"
#include "os/system.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::ctl {
namespace {

constexpr managed_id longest_range = 100'000;

result<timestamp> read_deadline(const std::string& text) {
  if (const auto time = parse_rfc3339(text))
    return *time;
  const auto length = read_runtime(yaml::string_node(text, yaml::position::of("--deadline")), "");
  if (!length)
    return fail(
        ec::invalid, "--deadline cannot be " + quote(text),
        "give a time from now, such as 36h, or a moment with its zone, such as 2027-03-01T09:00:00+01:00");
  return os::now() + length->value();
}

result<api::job_submission> read_flags(const arguments& given) {
  ALOFT_TRY(check_command_is_clear(given, given.words));
  ALOFT_LET(goal, read_goal(given));
  ALOFT_LET(after, read_job_ids(given.all("after")));
  api::job_submission sent{.num_jobs = parse_number<int>(given.value("num-jobs").value_or("1")).value_or(0),
                           .max_parallel = parse_number<int>(given.value("max-parallel").value_or("")),
                           .pool = given.value("pool"),
                           .after = std::move(after),
                           .optimize = goal};
  for (const auto& text : given.all("sweep")) {
    const auto equals = text.find('=');
    if (equals == std::string::npos)
      return fail(ec::invalid, "--sweep takes NAME=VALUE,VALUE..., not " + quote(text));
    const auto values = split(std::string_view{text}.substr(equals + 1), ',');
    if (std::ranges::any_of(values, &std::string_view::empty))
      return fail(ec::invalid, fmt::format("--sweep {} has an empty value", quote(text)),
                  "is there a comma too many, or a shell variable that is not set?");
    sent.sweep.push_back({text.substr(0, equals), {values.begin(), values.end()}});
  }
  if (const auto text = given.value("deadline")) {
    ALOFT_LET(deadline, read_deadline(*text));
    sent.deadline = deadline;
  }
  return sent;
}

/// What is sent once for all jobs of a sweep.
std::vector<std::string> shared_files_of(const pipeline& file) {
  std::vector<std::string> names;
  for (const auto& [work, settings] : file.tasks) {
    for (const auto& source : local_sources(work, purpose::launch))
      names.insert(names.end(), {source.target.value_or(""), source.path});
    if (const auto* git = std::get_if<git_source>(&work.workdir))
      names.insert(names.end(), {git->url, git->ref});
    for (const auto& bucket : work.bucket_mounts)
      names.push_back(bucket.name.value_or(""));
  }
  return names;
}

/// As the sweep's first job has it. It finds all that is wrong and needs no daemon to tell.
result<pipeline> load_locally(const api::job_submission& sent) {
  const auto use = sent.pool ? purpose::pooled : purpose::managed;
  auto input = sent.task;
  for (const auto& [name, values] : sent.sweep)
    input.envs[name] = values.front();
  ALOFT_LET(file, load_pipeline(registered_rules(), input, use));
  for (const auto& found : file.findings)
    notice(found.message);
  for (const auto& loaded : file.tasks) {
    ALOFT_TRY(notices_of(loaded));
    ALOFT_TRY(check_all_present(loaded.task, purpose::launch));
  }
  for (const auto& [name, values] : sent.sweep) {
    const auto another =
        std::ranges::find_if(values, [&](const auto& value) { return value != values.front(); });
    if (another == values.end())
      continue;
    auto varied = input;
    varied.envs[name] = *another;
    ALOFT_LET(other, load_pipeline(registered_rules(), varied, use));
    if (shared_files_of(other) != shared_files_of(file))
      return fail(ec::invalid,
                  fmt::format("the sweep's {} changes which files or buckets the task has", name),
                  "a sweep's jobs share them: use the variable in `run` to pick among them");
  }
  return std::move(file);
}

bool has_files(const task& work) {
  return std::holds_alternative<git_source>(work.workdir) || !local_sources(work, purpose::launch).empty();
}

result<api::job_plan> ask_for_plan(client& daemon, const api::job_submission& sent, std::string_view query) {
  ALOFT_LET(plan, daemon.post<api::job_plan>(fmt::format("/v1/submissions/plans?{}", query), to_json(sent)));
  for (const auto& text : plan.notices)
    notice(text);
  return std::move(plan);
}

/// A plan before the upload refuses a bad task before gigabytes are sent.
result<void> agree_on_plan(const arguments& given, client& daemon, const api::job_submission& sent,
                           const pipeline& file) {
  const bool asks = !given.has("yes");
  if (!asks && std::ranges::none_of(file.tasks, has_files, &loaded_task::task))
    return {};
  ALOFT_LET(plan, ask_for_plan(daemon, sent, asks ? "count_free=true" : "count_free=false"));
  for (size_t task = 0; task < plan.tasks.size(); ++task)
    if (const auto& offers = plan.tasks[task].plan;
        offers && std::ranges::count(offers->candidates, "local", &api::candidate::infra) > 0)
      ALOFT_TRY(check_sources_are_spared(file.tasks.at(task).task, purpose::launch));
  if (!asks)
    return {};
  const results_diverted as_message;
  print_job_plan(plan);
  return confirm(fmt::format("submit {}", counted(static_cast<size_t>(plan.num_jobs), "managed job")),
                 default_answer::yes);
}

outcome see_through(client& daemon, const api::job_receipt& receipt, const std::string& ids) {
  if (receipt.num_jobs == 1) {
    ALOFT_LET(job, show_attempts(daemon, {receipt.job}));
    return exit_code_for(job.state);
  }
  on_interrupt_say(
      fmt::format("detached; the jobs carry on\nlist them:    aloftctl jobs queue\n"
                  "cancel them:  aloftctl jobs cancel {}",
                  ids));
  std::vector<managed_id> all(static_cast<size_t>(receipt.num_jobs));
  std::iota(all.begin(), all.end(), receipt.job);
  ALOFT_LET(ended, await_ends(daemon, all));
  say(fmt::format("managed jobs {}: {}", ids, count_by_state(ended)));
  say(fmt::format("`aloftctl jobs queue {}` lists each, and `aloftctl jobs logs JOB` shows its output", ids));
  auto code = done;
  for (const auto& job : ended)
    if (code != job_failed && job.state != managed_state::succeeded)
      code = exit_code_for(job.state);
  return code;
}

} // namespace

result<std::vector<managed_id>> read_job_ids(const std::vector<std::string>& words) {
  std::vector<managed_id> ids;
  for (const auto& word : words) {
    for (const auto part : split(word, ',')) {
      const auto ends = split(part, '-');
      const auto first = parse_number<managed_id>(ends.front()).value_or(0);
      const auto last = parse_number<managed_id>(ends.back()).value_or(0);
      if (ends.size() > 2 || first < 1 || last < first || last - first >= longest_range)
        return fail(ec::invalid, quote(word) + " is neither a job's number nor a range such as 20-29",
                    "`aloftctl jobs queue` lists the jobs");
      for (managed_id offset = 0; offset <= last - first; ++offset)
        ids.push_back(first + offset);
    }
  }
  return ids;
}

result<api::task_uploads> upload_files_of(client& daemon, const task& work, purpose use) {
  api::submission named;
  if (has_files(work)) {
    ALOFT_LET(files, read_task_files(work, use));
    ALOFT_TRY(upload(daemon, files, named));
  }
  return api::task_uploads{std::move(named.workdir), std::move(named.mounts)};
}

void note_that_daemon_may_sleep(const client& daemon) {
  if (daemon.address().own_home)
    notice(
        "your own daemon manages this: while it is stopped or this machine sleeps, what runs carries on, but "
        "queueing and recovery wait");
}

outcome launch_jobs(const arguments& given) {
  auto flags = read_flags(given);
  if (!flags)
    return usage_error(flags.error().message, flags.error().hint);
  auto& sent = *flags;
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(input, read_task_input(given, given.words, daemon.address().own_home.has_value()));
  sent.task = std::move(input);
  ALOFT_LET(file, load_locally(sent));
  if (given.has("dryrun")) {
    ALOFT_LET(plan, ask_for_plan(daemon, sent, dry_run_query(given)));
    given.wants_json() ? print(to_json(plan) + '\n') : print_job_plan(plan);
    return done;
  }
  ALOFT_TRY(agree_on_plan(given, daemon, sent, file));
  for (const auto& loaded : file.tasks) {
    ALOFT_LET(uploads, upload_files_of(daemon, loaded.task, sent.pool ? purpose::exec : purpose::launch));
    sent.uploads.push_back(std::move(uploads));
  }

  ALOFT_LET(reply, daemon.call({"PUT", "/v1/submissions/" + new_request_id().text, to_json(sent)}));
  ALOFT_LET(receipt, client::decode<api::job_receipt>(reply));
  for (const auto& text : receipt.notices)
    notice(text);
  note_that_daemon_may_sleep(daemon);
  const bool is_one = receipt.num_jobs == 1;
  const auto ids = is_one ? std::to_string(receipt.job)
                          : fmt::format("{}-{}", receipt.job, receipt.job + receipt.num_jobs - 1);
  say(fmt::format("managed job{} {} submitted", is_one ? "" : "s", ids));
  outcome code = done;
  if (given.has("detach-run") || given.has("async")) {
    say(is_one ? fmt::format("follow it with `aloftctl jobs logs {}`", ids)
               : "`aloftctl jobs queue` lists them");
  } else {
    std::optional<results_diverted> only_json;
    if (given.wants_json())
      only_json.emplace();
    code = see_through(daemon, receipt, ids);
  }
  if (code && given.wants_json())
    print(fmt::format("{{\"job\":{},\"num_jobs\":{}}}\n", receipt.job, receipt.num_jobs));
  return code;
}

} // namespace aloft::ctl
