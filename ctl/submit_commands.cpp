#include <algorithm>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/cluster_selection.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"
#include "ctl/follow.hpp"
#include "ctl/price_tables.hpp"
#include "ctl/requests.hpp"
#include "ctl/ssh_hosts.hpp"
#include "ctl/task_arguments.hpp"
#include "ctl/task_files.hpp"
#include "os/system.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::ctl {
namespace {

/// `query` says how far the daemon should look.
result<api::plan> ask_for_plan(client& daemon, const api::submission& submission, std::string_view query) {
  ALOFT_LET(plan, daemon.post<api::plan>(fmt::format("/v1/plans?{}", query), to_json(submission)));
  for (const auto& text : plan.notices)
    notice(text);
  return std::move(plan);
}

/// Completes the submission's task, and finds all that is wrong with it and needs no daemon to tell.
result<task> load_locally(const arguments& given, const std::vector<std::string>& entry_point,
                          const client& daemon, purpose use, api::submission& submission) {
  ALOFT_LET(input, read_task_input(given, entry_point, daemon.address().own_home.has_value()));
  ALOFT_LET(loaded, load_task(registered_rules(), input, use));
  // The daemon sends the notices, along with its own.
  ALOFT_TRY(notices_of(loaded));
  ALOFT_TRY(check_all_present(loaded.task, use));
  submission.task = std::move(input);
  return std::move(loaded.task);
}

outcome see_task_through(const arguments& given, client& daemon, const api::request& stored) {
  offer_way_back({stored});
  ALOFT_LET(request, follow_request(daemon, stored));
  // A launch that failed may have left no cluster.
  if (request.kind == request_kind::launch && !outcome_of(request))
    (void)list_and_mend_ssh_hosts(daemon, clusters_target(false, false));
  ALOFT_TRY(outcome_of(request));
  say(describe(request));
  const auto job = request.jobs.empty() ? std::nullopt : std::optional{request.jobs.front()};
  auto code = done;
  if (job && given.has("detach-run")) {
    say(fmt::format("follow it with `aloftctl logs {} {}`", request.target, *job));
  } else if (job) {
    std::optional<results_diverted> only_json;
    if (given.wants_json())
      only_json.emplace();
    ALOFT_LET(ended, show_log(daemon, {request.target, job, request.cluster_id}));
    code = exit_code_for(ended.state);
  }
  if (given.wants_json()) {
    std::string json = R"({"cluster":)";
    append_json_string(json, request.target);
    print(fmt::format("{},\"job\":{}}}\n", json, job ? std::to_string(*job) : "null"));
  }
  return code;
}

outcome run_task(const arguments& given, const std::vector<std::string>& entry_point,
                 api::submission submission) {
  if (const auto name = api::check_cluster_name(submission.cluster); !name)
    return usage_error(name.error().message, name.error().hint);
  if (const auto clear = check_command_is_clear(given, entry_point); !clear)
    return usage_error(clear.error().message, clear.error().hint);
  const auto use = submission.kind == request_kind::launch ? purpose::launch : purpose::exec;
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(work, load_locally(given, entry_point, daemon, use, submission));

  if (given.has("dryrun")) {
    ALOFT_LET(plan, ask_for_plan(daemon, submission, dry_run_query(given)));
    given.wants_json() ? print(to_json(plan) + '\n') : print_plan(plan);
    return done;
  }
  const bool asks_first = use == purpose::launch && !given.has("yes");
  const bool has_files =
      std::holds_alternative<git_source>(work.workdir) || !local_sources(work, use).empty();
  // A plan before the upload refuses a bad task before gigabytes are sent.
  if (asks_first || has_files) {
    ALOFT_LET(plan, ask_for_plan(daemon, submission, asks_first ? "count_free=true" : "count_free=false"));
    if (std::ranges::find(plan.candidates, "local", &api::candidate::infra) != plan.candidates.end())
      ALOFT_TRY(check_sources_are_spared(work, use));
    if (asks_first && !plan.reuses_cluster) {
      const results_diverted as_message;
      print_plan(plan);
      ALOFT_TRY(confirm("launch the new cluster " + submission.cluster, default_answer::yes));
    }
  }
  if (has_files) {
    ALOFT_LET(files, read_task_files(work, use));
    ALOFT_TRY(upload(daemon, files, submission));
  }

  ALOFT_LET(request, submit(daemon, submission));
  if (use == purpose::launch)
    if (const auto hosts = ssh_hosts::locate(daemon.address()))
      (void)hosts->add({request.target, work.num_nodes});
  if (!given.has("async"))
    return see_task_through(given, daemon, request);
  print_ids(given, {request});
  say(fmt::format("{} of {} is stored; `aloftctl wait {}` waits for it", name_of(request.kind),
                  request.target, request.id.text));
  return done;
}

/// Fails without asking if the cluster or one of the jobs does not exist.
result<void> confirm_cancellation(client& daemon, const api::submission& submission) {
  const auto cluster = "/v1/clusters/" + percent_encode(submission.cluster);
  ALOFT_TRY(daemon.call({"GET", cluster}));
  for (const auto job : submission.jobs)
    ALOFT_TRY(daemon.call({"GET", fmt::format("{}/jobs/{}", cluster, job)}));
  const auto which = submission.all_jobs       ? "all jobs"
                     : submission.jobs.empty() ? "the newest running job"
                                               : name_jobs(submission.jobs);
  return confirm(fmt::format("cancel {} on {}", which, submission.cluster), default_answer::no);
}

} // namespace

outcome launch(const arguments& given) {
  const auto goal = read_goal(given);
  if (!goal)
    return usage_error(goal.error().message, goal.error().hint);
  const auto race = parse_number<int>(given.value("race").value_or("1"));
  if (race.value_or(0) < 1)
    return usage_error("--race takes the number of offers to try at once, not " +
                       quote(*given.value("race")));
  // That is the order of `exec`'s words.
  if (const auto& words = given.words; words.size() == 2 && api::check_cluster_name(words[0]) &&
                                       names_yaml_file(words[1]) && !given.shape.flags_ended)
    notice(fmt::format("{0} is run as a program; to name the cluster, write `launch -c {0} FILE`", words[0]));
  return run_task(given, given.words,
                  {.kind = request_kind::launch,
                   .cluster = given.value("cluster").value_or("aloft-" + to_hex(os::random_bytes(4))),
                   .no_setup = given.has("no-setup"),
                   .fast = given.has("fast"),
                   .retry_until_up = given.has("retry-until-up"),
                   .optimize = *goal,
                   .race = *race});
}

outcome exec(const arguments& given) {
  const auto cluster = given.value("cluster");
  const std::vector<std::string> entry_point{given.words.begin() + (cluster ? 0 : 1), given.words.end()};
  if (entry_point.empty())
    return usage_error("exec needs a cluster, and then a task file or a command",
                       "for example: aloftctl exec train -- python eval.py");
  return run_task(given, entry_point,
                  {.kind = request_kind::exec, .cluster = cluster.value_or(given.words[0])});
}

outcome cancel(const arguments& given) {
  api::submission submission{.kind = request_kind::cancel,
                             .cluster = given.words.front(),
                             .all_jobs = given.has("all") || given.has("all-users")};
  for (const auto& word : std::span{given.words}.subspan(1)) {
    submission.jobs.push_back(parse_number<job_id>(word).value_or(0));
    if (submission.jobs.back() < 1)
      return usage_error(quote(word) + " is not a job's number", "`aloftctl queue` lists the jobs");
  }
  if (submission.all_jobs && !submission.jobs.empty())
    return usage_error("name jobs or cancel all, but not both");
  ALOFT_LET(daemon, client::locate());
  if (!given.has("yes"))
    ALOFT_TRY(confirm_cancellation(daemon, submission));
  ALOFT_LET(request, submit(daemon, submission));
  return conclude(given, daemon, {request}, done);
}

outcome wait(const arguments& given) {
  if (std::ranges::any_of(given.words, &std::string::empty))
    return usage_error("a request's id is empty");
  ALOFT_LET(daemon, client::locate());
  std::vector<api::request> known;
  auto code = done;
  for (const auto& id : given.words) {
    if (auto request = daemon.get<api::request>("/v1/requests/" + percent_encode(id))) {
      known.push_back(std::move(*request));
    } else if (request.error().code == ec::not_found) {
      report(request.error());
      code = failed;
    } else {
      return fail(request.error());
    }
  }
  return wait_for_all(given, daemon, std::move(known), code);
}

} // namespace aloft::ctl
