#include "daemon/event_callbacks.hpp"

#include <fmt/core.h>

#include "actors/log.hpp"
#include "core/base/text.hpp"
#include "core/json/value.hpp"
#include "core/managed/admission.hpp"
#include "core/managed/steering.hpp"
#include "io/subprocess.hpp"
#include "storage/callback_queue.hpp"
#include "storage/managed_records.hpp"

namespace aloft::daemon {
namespace {

using line = storage::callback_queue::line;

constexpr size_t most_at_once = 8;
constexpr duration time_limit = 60s;
/// Each look goes through all that waits, and a sweep adds to that many times a second.
constexpr duration pause_between_checks = 100ms;
constexpr duration pause_after_trouble = 10s;
constexpr size_t logged_error_bytes = 300;

void warn(std::string_view message) {
  actors::log(actors::severity::warning, "", "", message);
}

/// In SkyPilot's words, which callbacks are written against.
std::string status_of(const api::event& event, const managed::task_record& task) {
  if (event.state == name_of(managed_state::running))
    return task.attempts.size() > 1 && task.attempts[1].started_at <= event.at ? "RECOVERED" : "STARTED";
  if (event.state == name_of(managed_state::pending))
    return "SUBMITTED";
  return event.state == name_of(managed_state::failed_setup) ? "FAILED" : to_upper(event.state);
}

/// It blocks. Nothing if the event is of no task, or of one that has no callback.
result<std::optional<io::command>> command_for(const storage::records& all, const line& which,
                                               const api::event& event) {
  if (!event.task || event.state == name_of(managed_state::setting_up))
    return std::nullopt;
  const auto task = static_cast<size_t>(*event.task);
  const storage::managed_records records{all};
  ALOFT_LET(submission, records.find_submission(which.submission));
  ALOFT_LET(job, records.find_job(which.job));
  ALOFT_LET(source, records.source(managed::callbacks_of(which.submission)));
  const auto callbacks = json_value::parse(source.value_or("")).value_or(json_value{});
  if (!job || !submission || task >= submission->tasks.size() || task >= callbacks.items().size())
    return fail(ec::failed, "its script is no longer stored");
  const auto& callback = callbacks.items()[task];
  if (callback["script"].text().empty())
    return std::nullopt;

  io::command program{.arguments = {"bash", "-c", "--", callback["script"].text()}};
  auto& variables = program.environment;
  for (const auto& [name, value] : callback["envs"].members())
    variables[name] = value.text();
  // The stored variables are those of a sweep's first job.
  const auto rank = static_cast<int>(which.job - submission->first_job);
  for (const auto& [name, value] : managed::parameters_of(submission->sweep, submission->num_jobs, rank))
    variables[name] = value;
  variables["JOB_ID"] = std::to_string(which.job);
  variables["TASK_ID"] = std::to_string(task);
  variables["TASK_NAME"] = submission->tasks[task].name;
  variables["JOB_STATUS"] = status_of(event, job->tasks.at(task));
  variables["CLUSTER_NAME"] = event.cluster.value_or("");
  // SkyPilot's word for every managed job.
  variables["EVENT_TYPE"] = "Spot";
  return program;
}

class callback_runner {
public:
  explicit callback_runner(services& daemon) : daemon_{daemon}, queue_{daemon.state.records()} {}

  awaitable<void> run() {
    bulletin::subscription changes{daemon_.changes, storage::callback_queue::topic()};
    if (const auto released = co_await daemon_.loop.offload([&] { return release_all(); }); !released)
      warn("cannot delete the callbacks of jobs that have ended: " + released.error().message);
    while (true) {
      const auto lines = co_await daemon_.loop.offload([&] { return queue_.lines(); });
      if (!lines) {
        warn("cannot look for callbacks to run: " + lines.error().message);
        co_await io::sleep_for(pause_after_trouble);
        continue;
      }
      for (const auto& one : *lines)
        if (may_have_more_.insert_or_assign(one, true).second)
          daemon_.loop.spawn(serve(one));
      co_await changes.next(24h);
      co_await io::sleep_for(pause_between_checks);
    }
  }

private:
  result<void> release(const request_id& submission) {
    ALOFT_LET(changes, queue_.stage_release(submission));
    return changes.empty() ? result<void>{} : daemon_.state.db().write(changes);
  }

  /// A crash may have come between a last callback and its release.
  result<void> release_all() {
    ALOFT_LET(submissions, queue_.submissions());
    for (const auto& id : submissions)
      ALOFT_TRY(release(id));
    return {};
  }

  /// One at a time for each job, which keeps its events in order.
  awaitable<void> serve(line which) {
    while (std::exchange(may_have_more_.at(which), false)) {
      if (const auto drained = co_await drain(which); !drained) {
        warn(fmt::format("managed job {}: its callbacks wait: {}", which.job, drained.error().message));
        may_have_more_.at(which) = true;
        co_await io::sleep_for(pause_after_trouble);
      }
    }
    may_have_more_.erase(which);
  }

  awaitable<result<void>> drain(line which) {
    const auto permit = co_await slots_.acquire();
    ALOFT_CO_LET(events, co_await daemon_.loop.offload([&] { return queue_.waiting_in(which); }));
    for (const auto& event : events) {
      if (const auto called = co_await call(which, event); !called)
        warn(fmt::format("managed job {}: the event_callback for {} failed: {}", which.job, event.state,
                         called.error().message));
      ALOFT_CO_TRY(co_await daemon_.loop.offload(
          [&] { return daemon_.state.db().write({storage::callback_queue::stage_handled(which, event)}); }));
    }
    co_return co_await daemon_.loop.offload([&] { return release(which.submission); });
  }

  awaitable<result<void>> call(line which, api::event event) {
    ALOFT_CO_LET(program, co_await daemon_.loop.offload(
                              [&] { return command_for(daemon_.state.records(), which, event); }));
    if (!program)
      co_return result<void>{};
    // The state may have moved to another user's daemon since the job was submitted.
    if (const auto owner = co_await daemon_.users.of(event.uid); !owner.has_daemon_rights)
      co_return fail(ec::forbidden,
                     fmt::format("it was not run, as {} lacks the daemon's rights", quote(owner.who.name)));
    ALOFT_CO_LET(ended, co_await io::run_process(daemon_.loop, std::move(*program), time_limit));
    if (ended.exit_code == 0)
      co_return result<void>{};
    auto errors = trim(ended.errors);
    errors.remove_prefix(errors.size() - std::min(errors.size(), logged_error_bytes));
    co_return fail(ec::failed, fmt::format("it exited with code {}{}{}", ended.exit_code,
                                           errors.empty() ? "" : ": ", printable(errors)));
  }

  services& daemon_;
  storage::callback_queue queue_;
  io::semaphore slots_{most_at_once};
  /// Has an entry for each job that is being served.
  std::map<line, bool> may_have_more_;
};

} // namespace

awaitable<void> run_event_callbacks(services& daemon) {
  while (daemon.held)
    co_await io::sleep_for(1s);
  callback_runner runner{daemon};
  co_await runner.run();
}

} // namespace aloft::daemon
