#include "core/cluster/requests.hpp"

#include <fmt/core.h>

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

void advance_launch(const cluster& state, request_record& request, agenda& owed) {
  const auto& record = state.record;
  const auto* files = find_job(state, request.awaited_job);
  if (record.error) {
    if (record.phase != cluster_phase::terminating || owed.reached(record.since + wait_for_cleanup))
      end_request(request, request_state::failed, record.error, owed.now);
  } else if (record.phase != cluster_phase::up) {
    return;
  } else if (files == nullptr || files->state == job_state::succeeded) {
    end_request(request, request_state::succeeded, std::nullopt, owed.now);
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
        fmt::format("a load balancer, an ephemeral volume or a registry's login of the cluster {} may still "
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

void advance_requests(cluster& state, agenda& owed) {
  for (auto& [id, request] : state.requests) {
    if (is_over(request.view.state))
      continue;
    request.view.state = request_state::running;
    request.view.reason = status_of(state).reason;
    switch (request.view.kind) {
      case request_kind::launch:
        advance_launch(state, request, owed);
        break;
      case request_kind::exec:
        end_request(request, request_state::succeeded, std::nullopt, owed.now);
        break;
      case request_kind::cancel:
        advance_cancel(state, request, owed);
        break;
      case request_kind::down:
        advance_down(state, request, owed);
        break;
    }
  }
}

} // namespace aloft
