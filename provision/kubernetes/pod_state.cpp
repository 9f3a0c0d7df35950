#include "provision/kubernetes/pod_state.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::kubernetes {
namespace {

/// The kubelet would go on trying, but nothing short of a person's help makes these pass.
constexpr auto hopeless_waits = std::to_array<std::string_view>(
    {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError",
     "RegistryUnavailable", "SignatureValidationFailed", "CreateContainerConfigError", "CreateContainerError",
     "RunContainerError"});

/// Unless the error is one of these, which a burst of launches or a large image causes, and a retry clears.
constexpr auto passing_errors = std::to_array<std::string_view>(
    {"QPS exceeded", "context deadline exceeded", "429 Too Many Requests", "500 Internal Server Error",
     "502 Bad Gateway", "503 Service Unavailable", "504 Gateway Time", "failed to sync secret cache",
     "failed to sync configmap cache"});

const pod_condition* find_condition(const pod_status& status, std::string_view type, std::string_view value) {
  for (const auto& condition : status.conditions)
    if (condition.type == type && condition.status == value)
      return &condition;
  return nullptr;
}

const container_state* main_state(const pod_status& status) {
  for (const auto& container : status.containerStatuses)
    if (container.name == main_container)
      return &container.state;
  return nullptr;
}

const container_detail* hopeless_wait(const pod_status& status) {
  for (const auto* containers : {&status.initContainerStatuses, &status.containerStatuses})
    for (const auto& container : *containers)
      if (const auto& waiting = container.state.waiting;
          waiting && std::count(hopeless_waits.begin(), hopeless_waits.end(), waiting->reason) > 0)
        return &*waiting;
  return nullptr;
}

std::string ending(std::string_view container, const container_detail& end) {
  return fmt::format("{} ended with exit code {}: {}", container, end.exitCode,
                     explained(end.reason, end.message));
}

/// What the cluster did to the pod, or will do: an eviction, a preemption, a refusal by the kubelet.
std::string disruption(const pod_status& status, bool ending) {
  if (status.phase == "Failed" && !status.reason.empty())
    return explained(status.reason, status.message);
  // These conditions come first, and are withdrawn if the disruption does not follow.
  for (const auto* type : {"TerminationTarget", "DisruptionTarget"})
    if (const auto* condition = find_condition(status, type, "True"); condition && ending)
      return explained(condition->reason, condition->message);
  return {};
}

/// Why a pod that nobody disturbed has ended.
std::string own_end(const pod_status& status) {
  const auto* main = main_state(status);
  if (main && main->terminated)
    return ending("the container", *main->terminated);
  for (const auto& container : status.initContainerStatuses)
    if (const auto& end = container.state.terminated; end && end->exitCode != 0)
      return ending("the init container " + quote(container.name), *end);
  return explained("the pod's phase is " + status.phase, status.message);
}

/// For a pod that the scheduler has not placed.
void explain_wait(const pod& subject, const pod_condition& unplaced, instance& found) {
  const auto& metadata = subject.metadata;
  found.state = instance_state::queued;
  found.placing = placing::no_room;
  found.reason = printable(unplaced.message.empty() ? unplaced.reason : unplaced.message);
  if (unplaced.reason == "SchedulingGated") {
    found.placing = placing::in_queue;
    if (const auto queue = metadata.label(queue_label); !queue.empty())
      found.reason = fmt::format("the queue {} has not admitted it", quote(queue));
  } else if (const auto& node = subject.status.nominatedNodeName; !node.empty()) {
    found.placing = placing::vacating;
    found.reason = "pods of lower priority are leaving the node " + printable(node);
  } else if (const auto leaving = metadata.annotation(vacancy_annotation); !leaving.empty()) {
    found.placing = placing::vacating;
    found.reason = fmt::format("at launch, {}; the scheduler says: {}", printable(leaving), found.reason);
  } else if (const auto lack = metadata.annotation(lack_annotation); !lack.empty()) {
    found.reason = fmt::format("at launch, {}; the scheduler says: {}", printable(lack), found.reason);
  }
}

} // namespace

bool is_passing_error(std::string_view message) {
  return std::ranges::any_of(passing_errors, [&](auto error) { return message.contains(error); });
}

pod_verdict judge(const pod& subject) {
  const auto& status = subject.status;
  const auto* main = main_state(status);
  const bool deleted = subject.metadata.deletionTimestamp.has_value();
  const bool ended = status.phase == "Failed" || status.phase == "Succeeded" || (main && main->terminated);
  // The reason is set if any process was ever killed for memory, even when the container outlived it.
  const bool out_of_memory =
      main && main->terminated && main->terminated->reason == "OOMKilled" && main->terminated->exitCode != 0;

  pod_verdict verdict{{.name = subject.metadata.name,
                       .token = {subject.metadata.label(token_label)},
                       .state = instance_state::broken,
                       .id = subject.metadata.uid,
                       .address = status.podIP}};
  auto& found = verdict.instance;
  if (find_condition(status, "PodScheduled", "True"))
    found.placing = placing::placed;
  if (auto cause = disruption(status, deleted || ended); !cause.empty()) {
    found.reason = std::move(cause);
  } else if (deleted && !out_of_memory) {
    found.reason = "the pod was deleted";
    verdict.vague = true;
  } else if (ended) {
    found.reason = own_end(status);
  } else if (main && main->running && !status.podIP.empty()) {
    // A sidecar's trouble does not end the task's work.
    found.state = instance_state::running;
  } else if (const auto* waiting = hopeless_wait(status)) {
    if (is_passing_error(waiting->message))
      found.state = instance_state::starting;
    found.reason = explained(waiting->reason, waiting->message);
    // Before Kubernetes 1.32, the back-off's message leaves the error out.
    verdict.vague = waiting->reason == "ImagePullBackOff" && !waiting->message.contains("ErrImagePull");
    verdict.cause_in_events = verdict.vague;
  } else if (const auto* unplaced = find_condition(status, "PodScheduled", "False");
             unplaced && unplaced->reason != "SchedulerError") {
    explain_wait(subject, *unplaced, found);
  } else {
    found.state = instance_state::starting;
  }
  return verdict;
}

} // namespace aloft::kubernetes
