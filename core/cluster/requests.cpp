#include "core/cluster/requests.hpp"

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/cluster/autostop.hpp"
#include "core/cluster/jobs.hpp"
#include "core/cluster/nodes.hpp"
#include "core/cluster/scheduler.hpp"
#include "core/cluster/views.hpp"

namespace aloft {
namespace {

/// A failed launch is reported once its nodes are deleted, so that its name can be used again at once,
/// but is not held up for longer than this.
constexpr duration wait_for_cleanup = 10s;

const job_record* find_job(const cluster& state, std::optional<job_id> id) {
  const auto found = id ? state.jobs.find(*id) : state.jobs.end();
  return found == state.jobs.end() ? nullptr : &found->second.record;
}

/// A user who is told that autostop is set may close the laptop, so that waits for the nodes' word.
void succeed_once_armed(const cluster& state, request_record& request, timestamp now) {
  if (state.record.phase == cluster_phase::up && !fallbacks_are_settled(state)) {
    request.view.reason = "telling its nodes of autostop";
    return;
  }
  if (const auto safe = check_autodown_is_off(state);
      !safe && request.view.kind == request_kind::autostop && state.record.phase == cluster_phase::up)
    return end_request(request, request_state::failed, safe.error(), now);
  if (auto caveat = autostop_caveat(state))
    add_once(request.view.notices, std::move(*caveat));
  end_request(request, request_state::succeeded, std::nullopt, now);
}

void advance_launch(const cluster& state, request_record& request, agenda& owed) {
  const auto& record = state.record;
  const auto* files = find_job(state, request.awaited_job);
  if (record.error) {
    if (record.phase != cluster_phase::terminating || owed.reached(record.since + wait_for_cleanup))
      end_request(request, request_state::failed, record.error, owed.now);
  } else if (record.phase != cluster_phase::up) {
    return;
  } else if (files == nullptr || files->state == job_state::succeeded) {
    succeed_once_armed(state, request, owed.now);
  } else if (is_over(files->state)) {
    end_request(request, request_state::failed,
                failure{ec::failed, "cannot copy the files: " + files->reason.value_or("")}, owed.now);
  } else {
    request.view.reason = files->reason.value_or("copying files");
  }
}

void advance_cancel(const cluster& state, request_record& request, agenda& owed) {
  for (const auto id : request.view.jobs) {
    if (const auto* job = find_job(state, id); job != nullptr && !is_over(job->state)) {
      const auto trouble = request.view.reason;
      request.view.reason = fmt::format("waiting for job {} to stop{}", id, trouble ? "; " + *trouble : "");
      return;
    }
  }
  end_request(request, request_state::succeeded, std::nullopt, owed.now);
}

void advance_down(const cluster& state, request_record& request, agenda& owed) {
  if (state.record.phase != cluster_phase::gone)
    return;
  for (const auto& node : state.record.retiring)
    request.view.notices.push_back(
        fmt::format("{} in {} may still exist and bill: its deletion was never confirmed", node.name,
                    to_string(node.account)));
  for (const auto& held : state.record.footholds)
    request.view.notices.push_back(
        fmt::format("what the nodes of the cluster {} shared, such as a load balancer or a disk, may still "
                    "exist in {}, and bill",
                    state.record.id.text, to_string(held.account)));
  end_request(request, request_state::succeeded, std::nullopt, owed.now);
}

} // namespace

void end_request(request_record& request, request_state state, const std::optional<failure>& why,
                 timestamp now) {
  auto& view = request.view;
  view.state = state;
  view.ended_at = now;
  view.reason = why ? std::optional{why->message} : std::nullopt;
  view.hint = why && !why->hint.empty() ? std::optional{why->hint} : std::nullopt;
}

void cancel_requests(cluster& state, request_kind kind, const std::string& reason, timestamp now) {
  for (auto& [id, request] : state.requests)
    if (request.view.kind == kind && !is_over(request.view.state))
      end_request(request, request_state::cancelled, failure{ec::conflict, reason}, now);
}

void interrupt(cluster& state, const std::string& reason, timestamp now) {
  cancel_requests(state, request_kind::launch, reason, now);
  cancel_requests(state, request_kind::start, reason, now);
  recall_backlog(state);
  for (auto& [id, job] : state.jobs)
    stop_job(job.record, job_state::cancelled, reason, now);
}

void begin_teardown(cluster& state, const std::string& reason, timestamp now) {
  if (state.record.phase == cluster_phase::terminating)
    return;
  interrupt(state, reason, now);
  cancel_requests(state, request_kind::stop, reason, now);
  enter(state.record, cluster_phase::terminating, now);
}

void advance_requests(cluster& state, agenda& owed) {
  for (auto& [id, request] : state.requests) {
    if (is_over(request.view.state))
      continue;
    request.view.state = request_state::running;
    request.view.reason = status_of(state).reason;
    switch (request.view.kind) {
      case request_kind::launch:
      case request_kind::start:
        advance_launch(state, request, owed);
        break;
      case request_kind::exec:
        end_request(request, request_state::succeeded, std::nullopt, owed.now);
        break;
      case request_kind::cancel:
        advance_cancel(state, request, owed);
        break;
      case request_kind::stop:
        if (state.record.phase == cluster_phase::stopped)
          end_request(request, request_state::succeeded, std::nullopt, owed.now);
        else if (state.record.phase == cluster_phase::failed)
          end_request(request, request_state::failed, state.record.error, owed.now);
        break;
      case request_kind::autostop:
        succeed_once_armed(state, request, owed.now);
        break;
      case request_kind::down:
        advance_down(state, request, owed);
        break;
    }
  }
}

} // namespace aloft
