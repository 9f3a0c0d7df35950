#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "daemon/api.hpp"
#include "daemon/bucket_planner.hpp"
#include "daemon/job_planner.hpp"
#include "os/system.hpp"
#include "storage/managed_records.hpp"

namespace aloft::daemon {
namespace {

constexpr size_t usual_finished_jobs = 50;

using job_list = std::vector<api::managed_job>;

awaitable<result<actors::managed_receipt>> manage(services& daemon, actors::managed_order order) {
  ALOFT_CO_LET(answer, co_await daemon.ask<result<actors::managed_receipt>>(
                           [&](auto done) { daemon.control->manage(std::move(order), done); }));
  co_return std::move(answer);
}

awaitable<result<api::managed_job>> find_managed_job(api_call& call, managed_id id) {
  ALOFT_CO_LET(live, co_await find_live_jobs(call.daemon, {call.by, true, id}));
  if (!live.empty())
    co_return std::move(live.front());
  const storage::managed_records records{call.daemon.state.records()};
  ALOFT_CO_LET(job, records.find_job(id));
  if (job) {
    ALOFT_CO_LET(submission, records.find_submission(job->submission));
    if (submission && call.by.may_see(submission->owner))
      co_return view_of(*job, *submission, managed::detail::full, os::now());
  }
  co_return fail(managed::no_such_job(id));
}

struct job_query {
  actors::job_filter whose;
  std::optional<std::string> name;
  /// Of finished jobs. A sweep is listed whole, or not at all.
  size_t limit = 0;
};

/// Adds to the live jobs, and keeps all newest first. It blocks.
result<void> add_finished_jobs(const storage::managed_records& records, const job_query& query,
                               job_list& jobs) {
  const auto live = std::span{jobs};
  std::set<managed_id> live_sweeps;
  for (const auto& job : live)
    if (job.sweep)
      live_sweeps.insert(*job.sweep);
  job_list finished;
  std::optional<managed::submission_record> submission;
  managed_id last_listed = 0;
  const auto now = os::now();
  const auto is_finished = [&](managed_id id) {
    return !std::ranges::binary_search(live, id, std::greater{}, &api::managed_job::id);
  };
  ALOFT_TRY(records.each_job(is_finished, [&](const managed::job_record& job) {
    if (query.whose.all_users || job.uid == query.whose.by.who.uid) {
      if (!submission || submission->id != job.submission)
        submission = records.find_submission(job.submission).value_or(std::nullopt);
      if (submission && query.whose.by.may_see(submission->owner) &&
          submission->name == query.name.value_or(submission->name) &&
          (finished.size() < query.limit || last_listed == submission->first_job ||
           live_sweeps.contains(submission->first_job))) {
        last_listed = submission->first_job;
        finished.push_back(view_of(job, *submission, managed::detail::brief, now));
      }
    }
    return finished.size() < query.limit || (last_listed > 0 && job.id > last_listed) ||
           (!live_sweeps.empty() && job.id > *live_sweeps.begin());
  }));
  if (finished.empty())
    return {};
  job_list all;
  all.reserve(jobs.size() + finished.size());
  std::merge(std::move_iterator{jobs.begin()}, std::move_iterator{jobs.end()},
             std::move_iterator{finished.begin()}, std::move_iterator{finished.end()},
             std::back_inserter(all),
             [](const api::managed_job& one, const api::managed_job& other) { return one.id > other.id; });
  jobs = std::move(all);
  return {};
}

awaitable<result<api::pool>> view_of_pool(services& daemon, std::string name) {
  ALOFT_CO_LET(pools, co_await find_pools(daemon));
  for (auto& pool : pools)
    if (pool.view.name == name)
      co_return std::move(pool.view);
  co_return fail(managed::no_such_pool(name));
}

} // namespace

awaitable<result<job_list>> find_live_jobs(services& daemon, actors::job_filter filter) {
  return daemon.ask<job_list>(
      [&daemon, filter = std::move(filter)](auto done) { daemon.control->find_live_jobs(filter, done); });
}

api_reply plan_submission(api_call& call) {
  ALOFT_CO_LET(sent, co_await call.body<api::job_submission>());
  ALOFT_CO_LET(depth, search_depth_of(call));
  ALOFT_CO_LET(made,
               co_await plan_jobs(call.daemon, std::move(sent), call.by, uploads_are::not_needed, depth));
  co_return co_await call.reply(made.view);
}

api_reply put_submission(api_call& call) {
  ALOFT_CO_LET(sent, co_await call.body<api::job_submission>());
  ALOFT_CO_LET(id, request_named(call.arguments.at(0)));
  // A resend must not be refused because the config or the time has changed since it was accepted.
  ALOFT_CO_LET(first, storage::managed_records{call.daemon.state.records()}.find_submission(id));
  if (first && first->owner.uid == call.by.who.uid)
    co_return co_await call.reply(api::job_receipt{first->first_job, first->num_jobs});
  ALOFT_CO_LET(made, co_await plan_jobs(call.daemon, sent, call.by, uploads_are::needed, {}));
  sent.uploads.resize(made.tasks.size());
  for (size_t i = 0; i < made.tasks.size(); ++i) {
    const bool follows_others = !sent.after.empty() || !made.order.record.tasks[i].parents.empty();
    ALOFT_CO_TRY(co_await prepare_buckets(call.daemon, made.tasks[i], sent.uploads[i].mounts, made.order.by,
                                          {holder_kind::submission, id.text}, follows_others));
  }
  made.order.record.id = id;
  ALOFT_CO_LET(receipt, co_await manage(call.daemon, std::move(made.order)));
  receipt.submitted.notices = std::move(made.view.notices);
  const auto& [first_job, num_jobs, notices] = receipt.submitted;
  call.announce("submit managed jobs", num_jobs == 1
                                           ? std::to_string(first_job)
                                           : fmt::format("{} to {}", first_job, first_job + num_jobs - 1));
  co_return co_await call.reply(receipt.submitted);
}

api_reply list_managed_jobs(api_call& call) {
  ALOFT_CO_LET(all_users, call.flag("all_users"));
  ALOFT_CO_LET(limit, call.number("limit"));
  ALOFT_CO_LET(skips_finished, call.flag("skip_finished"));
  const job_query query{{call.by, all_users}, call.parameter("name"), limit.value_or(usual_finished_jobs)};
  ALOFT_CO_LET(jobs, co_await find_live_jobs(call.daemon, query.whose));
  ALOFT_CO_LET(json, co_await call.daemon.loop.offload([&]() -> result<std::string> {
    if (!skips_finished)
      ALOFT_TRY(add_finished_jobs(storage::managed_records{call.daemon.state.records()}, query, jobs));
    std::erase_if(jobs, [&](const api::managed_job& job) {
      return (query.name && job.name != *query.name) || (skips_finished && is_over(job.state));
    });
    return to_json(std::exchange(jobs, {}));
  }));
  co_return co_await call.http.reply(200, std::move(json));
}

api_reply get_managed_job(api_call& call) {
  const auto id = parse_number<managed_id>(call.arguments.at(0));
  if (!id)
    co_return fail(ec::invalid, fmt::format("{} is not the number of a job", quote(call.arguments.at(0))));
  ALOFT_CO_LET(follow, call.flag("follow"));
  bulletin::subscription changes{call.daemon.changes, actors::topic_of(*id)};
  while (true) {
    ALOFT_CO_LET(job, co_await find_managed_job(call, *id));
    if (!follow)
      co_return co_await call.reply(job);
    ALOFT_CO_TRY(co_await call.http.stream(to_json(job) + '\n'));
    if (is_over(job.state))
      co_return result<void>{};
    ALOFT_CO_TRY(co_await call.await_change(changes));
  }
}

api_reply cancel_managed_jobs(api_call& call) {
  ALOFT_CO_LET(which, co_await call.body<api::job_selection>());
  ALOFT_CO_LET(receipt, co_await manage(call.daemon, managed::cancel_jobs{std::move(which), call.by}));
  call.announce("cancel managed jobs", to_json(receipt.cancelled));
  co_return co_await call.reply(receipt.cancelled);
}

api_reply list_pools(api_call& call) {
  ALOFT_CO_LET(all_users, call.flag("all_users"));
  ALOFT_CO_LET(pools, co_await find_pools(call.daemon));
  std::vector<api::pool> views;
  for (auto& [record, view] : pools)
    if (call.by.selects(record.owner, all_users))
      views.push_back(std::move(view));
  co_return co_await call.reply(views);
}

api_reply apply_pool(api_call& call) {
  const auto& name = call.arguments.at(0);
  ALOFT_CO_LET(sent, co_await call.body<api::pool_submission>());
  ALOFT_CO_TRY(request_named(sent.id.text));
  ALOFT_CO_LET(made, co_await plan_pool(call.daemon, name, sent, call.by));
  ALOFT_CO_TRY(co_await prepare_buckets(call.daemon, made.work, sent.uploads.mounts, made.order.by,
                                        {holder_kind::submission, made.order.id.text}));
  ALOFT_CO_TRY(co_await manage(call.daemon, std::move(made.order)));
  ALOFT_CO_LET(view, co_await view_of_pool(call.daemon, name));
  view.notices = std::move(made.notices);
  co_return co_await call.reply(view);
}

api_reply delete_pool(api_call& call) {
  ALOFT_CO_LET(receipt, co_await manage(call.daemon, managed::remove_pool{call.arguments.at(0), call.by}));
  co_return co_await call.reply(receipt.cancelled);
}

} // namespace aloft::daemon
