#include "provision/kubernetes/pod_events.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::kubernetes {
namespace {

/// Why a pod was stopped, the most telling first. `Stopped` is Kueue's, and `Killing` follows any deletion.
constexpr auto causes_of_departure = std::to_array<std::string_view>(
    {"Preempted", "Evicted", "TaintManagerEviction", "Stopped", "NodeNotReady", "Killing"});

timestamp time_of(const event& happened) {
  // Most events are dated in whole seconds. Within one, the list is in order of creation.
  return std::chrono::floor<std::chrono::seconds>(
      happened.lastTimestamp.value_or(happened.eventTime.value_or(timestamp{})));
}

template <class Test>
const event* newest_of(const std::vector<event>& events, Test passes) {
  const event* newest = nullptr;
  for (const auto& candidate : events)
    if (passes(candidate) && (!newest || time_of(candidate) >= time_of(*newest)))
      newest = &candidate;
  return newest;
}

/// A node's name is `<cluster>-<token>-<role>`, and a token `<id>-<attempt>`.
std::optional<create_token> token_in(std::string_view name) {
  const auto parts = split(name, '-');
  const auto count = parts.size();
  if (count < 4 || (parts.back() != "head" && !parts.back().starts_with("worker")) ||
      !parse_number<int>(parts[count - 2]))
    return std::nullopt;
  return create_token{fmt::format("{}-{}", parts[count - 3], parts[count - 2])};
}

size_t rank_of(const event& happened) {
  // The same reason announces that an eviction is called off.
  if (happened.reason == "TaintManagerEviction" && happened.message.starts_with("Cancelling"))
    return causes_of_departure.size();
  return static_cast<size_t>(std::ranges::find(causes_of_departure, happened.reason) -
                             causes_of_departure.begin());
}

} // namespace

std::string explained(std::string_view reason, std::string_view message) {
  message = trim(message);
  return printable(fmt::format("{}{}{}", reason, reason.empty() || message.empty() ? "" : ": ", message));
}

std::string newest_event(const std::vector<event>& events) {
  const auto* newest = newest_of(events, [](const event&) { return true; });
  return newest ? explained(newest->reason, newest->message) : "";
}

std::string newest_pull_error(std::vector<event> events) {
  std::erase_if(events,
                [](const event& happened) { return !happened.message.starts_with("Failed to pull"); });
  for (auto& happened : events)
    happened.reason = "ErrImagePull";
  return newest_event(events);
}

void add_scaling(instance& waiting, const std::vector<event>& events) {
  const auto newest = [&](std::initializer_list<std::string_view> reasons) {
    return newest_of(events, [&](const event& happened) {
      return happened.involvedObject.uid == waiting.id && std::ranges::count(reasons, happened.reason) > 0;
    });
  };
  // `Nominated` is Karpenter's, `FailedScaleUp` GKE's, and the others the cluster autoscaler's.
  const auto* attempt = newest({"TriggeredScaleUp", "Nominated", "FailedScaleUp"});
  const auto* refusal = newest({"NotTriggerScaleUp"});
  if (attempt != nullptr) {
    // After a failure it tries other pools. A refusal alone proves little: it also comes while a node boots.
    const bool has_given_up =
        attempt->reason == "FailedScaleUp" && refusal != nullptr && time_of(*refusal) >= time_of(*attempt);
    waiting.placing = has_given_up ? placing::growth_failed : placing::growing;
    waiting.reason = fmt::format("the cluster {}: {}", has_given_up ? "could not scale up" : "is scaling up",
                                 explained(attempt->reason, attempt->message));
  } else if (refusal != nullptr) {
    const auto schedulers_words = waiting.reason.substr(0, waiting.reason.find("; " + refusal->reason));
    waiting.reason = fmt::format("{}; {}", schedulers_words, explained(refusal->reason, refusal->message));
  }
}

std::vector<departure> departures_in(const std::vector<event>& events, const std::vector<instance>& listed) {
  std::set<std::string_view> present;
  for (const auto& one : listed)
    present.insert(one.name);
  std::map<std::string_view, std::pair<departure, size_t>> by_name;
  for (const auto& happened : events) {
    const auto& [name, uid] = happened.involvedObject;
    const auto token = present.contains(name) ? std::nullopt : token_in(name);
    if (!token)
      continue;
    const instance gone{.name = name, .token = *token, .state = instance_state::gone, .id = uid};
    auto& [left, best_rank] =
        by_name.try_emplace(name, departure{gone}, causes_of_departure.size()).first->second;
    if (happened.reason == "Scheduled") {
      // `Successfully assigned <pod> to <node>`
      left.node = split(happened.message, ' ').back();
    } else if (const auto rank = rank_of(happened); rank < best_rank) {
      best_rank = rank;
      left.instance.reason =
          happened.reason == "Killing" ? "the pod was deleted" : explained(happened.reason, happened.message);
    }
  }
  std::vector<departure> departures;
  for (auto& [name, found] : by_name)
    departures.push_back(std::move(found.first));
  return departures;
}

std::vector<instance> explain_departures(std::vector<departure> departures,
                                         const std::vector<event>& of_nodes) {
  std::map<std::string_view, const event*> removals;
  for (const auto& happened : of_nodes)
    if (happened.reason == "DeletingNode" || happened.reason == "RemovingNode")
      if (auto& known = removals[happened.involvedObject.name]; !known || happened.reason == "DeletingNode")
        known = &happened;
  std::vector<instance> explained_ones;
  for (auto& [gone, node] : departures) {
    if (const auto removal = removals.find(node); removal != removals.end())
      gone.reason += fmt::format("{}its node was removed: {}", gone.reason.empty() ? "" : "; ",
                                 explained(removal->second->reason, removal->second->message));
    if (!gone.reason.empty())
      explained_ones.push_back(std::move(gone));
  }
  return explained_ones;
}

} // namespace aloft::kubernetes
