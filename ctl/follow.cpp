#include "ctl/follow.hpp"

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/console.hpp"
#include "ctl/job_output.hpp"

namespace aloft::ctl {
namespace {

void show(const api::request& request) {
  for (const auto& text : request.notices)
    notice(text);
  if (is_over(request.state))
    end_progress();
  else if (request.reason)
    show_progress(request.target + ": " + *request.reason);
}

std::string target_of(const log_query& query) {
  auto target = fmt::format("{}/{}/logs?follow={}", jobs_path(query.cluster),
                            query.job ? std::to_string(*query.job) : "latest", query.follow);
  if (query.tail)
    target += "&tail=" + percent_encode(*query.tail);
  if (!query.cluster_id.text.empty())
    target += "&cluster_id=" + percent_encode(query.cluster_id.text);
  return target;
}

void offer_way_back(const log_query& query) {
  if (query.job && !query.only_output)
    on_interrupt_say(
        fmt::format("detached; job {1} carries on\nfollow it:  aloftctl logs {0} {1}\n"
                    "cancel it:  aloftctl cancel {0} {1}",
                    query.cluster, *query.job));
}

} // namespace

result<api::request> follow_request(client& daemon, api::request request) {
  show(request);
  if (is_over(request.state))
    return request;
  const auto target = fmt::format("/v1/requests/{}?follow=true", percent_encode(request.id.text));
  ALOFT_TRY(daemon.stream([&] { return std::string{target}; },
                          [&](std::string_view line) -> result<bool> {
                            ALOFT_LET(update, client::decode<api::request>(line));
                            request = std::move(update);
                            show(request);
                            return is_over(request.state);
                          }));
  return request;
}

result<void> outcome_of(const api::request& request) {
  if (request.state == request_state::succeeded)
    return {};
  return fail(ec::failed,
              fmt::format("{} of {} {}{}", name_of(request.kind), quote(request.target),
                          request.state == request_state::cancelled ? "was cancelled" : "failed",
                          request.reason ? ": " + *request.reason : ""),
              request.hint.value_or(""));
}

result<api::job> show_log(client& daemon, log_query query) {
  job_output text;
  api::job job;
  offer_way_back(query);
  const auto on_line = [&](std::string_view line) -> result<bool> {
    ALOFT_LET(event, client::decode<api::log_event>(line));
    if (!event.cluster_id.text.empty())
      query.cluster_id = event.cluster_id;
    if (event.job) {
      job = std::move(*event.job);
      query.job = job.id;
      // Where the tail began is known by now. Counting it anew after a cut would skip lines.
      query.tail.reset();
      offer_way_back(query);
      if (job.state == job_state::pending && job.reason && query.follow)
        show_progress(describe(job));
      else
        end_progress();
    }
    if (event.output) {
      end_progress();
      print(text.add(*event.output));
    }
    return event.last;
  };
  const auto streamed = daemon.stream([&] { return target_of(query) + text.resume_query(); }, on_line);
  end_progress();
  print(text.finish());
  ALOFT_TRY(streamed);
  if (!query.only_output)
    say(describe(job));
  return job;
}

std::string describe(const api::job& job) {
  const auto state = [&]() -> std::string_view {
    switch (job.state) {
      case job_state::pending:
        return "is pending";
      case job_state::setting_up:
        return "is setting up";
      case job_state::running:
        return "is running";
      case job_state::failed_setup:
        return "failed in setup";
      case job_state::cancelled:
        return "was cancelled";
      default:
        return name_of(job.state);
    }
  }();
  auto text = fmt::format("job {} {}", job.id, state);
  if (job.state == job_state::cancelled && job.reason.value_or("").starts_with("cancelled "))
    return fmt::format("job {} was {}", job.id, *job.reason);
  if (job.reason)
    return text + ": " + *job.reason;
  if (job.exit_code.value_or(0) != 0 && job.state != job_state::cancelled)
    return text + fmt::format(": exit code {}", *job.exit_code);
  return text;
}

} // namespace aloft::ctl
