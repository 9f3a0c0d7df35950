#include "provision/kubernetes/pod_planner.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "provision/kubernetes/pod_state.hpp"

namespace aloft::kubernetes {
namespace {

constexpr duration runtime_memory = 15s;

/// It has no image, so no server would make it.
constexpr auto runtime_probe = R"({"apiVersion":"v1","kind":"Pod","metadata":{"name":"aloft-runtime-probe"},)"
                               R"("spec":{"runtimeClassName":"nvidia","containers":[{"name":"probe"}]}})";

/// A user who has set a timeout waits for what is busy or unavailable, but not for what does not exist.
bool is_worth_trying(const fit& found, const offer& wanted) {
  const bool is_patient = wanted.patience_is_firm && wanted.patience != 0s;
  return found.room <= (is_patient ? room::unavailable : room::soon);
}

} // namespace

pod_planner::pod_planner(api& server, live_index& index, std::string owner)
    : server_{server}, index_{index}, owner_{std::move(owner)}, recount_{server, index.keys()} {}

awaitable<result<pod_specs>> pod_planner::specify(const create_request& request) {
  ALOFT_CO_LET(details, read_details(request.offer.details));
  const bool is_accelerated = !request.offer.accelerator.empty();
  // First, because the index knows a dead server, which any other call would wait out on every try.
  if (const auto nodes = co_await index_.current(live_index::need::nodes);
      !nodes && nodes.error().code != ec::forbidden)
    co_return fail(nodes.error());
  pod_plan plan;
  if (is_accelerated && std::chrono::steady_clock::now() >= runtime_known_until_)
    ALOFT_CO_TRY(co_await looking_for_runtime_.run(look_for_runtime()));
  plan.has_nvidia_runtime = has_nvidia_runtime_;
  if (!details.queue.empty()) {
    ALOFT_CO_LET(group, co_await group_for(request));
    plan.group = std::move(group);
  }

  const bool may_be_supplied = details.autoscaler || !details.queue.empty();
  const bool needs_counts = is_accelerated && !may_be_supplied;
  const auto indexed =
      co_await index_.current(needs_counts ? live_index::need::nodes_and_pods : live_index::need::nodes);
  if (!indexed && indexed.error().code != ec::forbidden)
    co_return fail(indexed.error());
  auto planned = best_draft(request, details, plan, indexed.value_or(nullptr));
  if (indexed && !(planned && (may_be_supplied || is_worth_trying(planned->fit, request.offer))))
    planned = co_await look_again(request, details, std::move(plan), std::move(planned));
  ALOFT_CO_TRY(planned);
  auto& found = planned->fit;
  if (may_be_supplied || found.room == room::enough)
    co_return std::move(planned->specs);
  if (!is_worth_trying(found, request.offer))
    co_return fail(std::move(found.why));
  // The scheduler's message will not say this.
  planned->plan.notes[found.room == room::soon ? vacancy_annotation : lack_annotation] = found.why.message;
  co_return build_pods(request, owner_, planned->plan);
}

awaitable<result<void>> pod_planner::foresee_room(offer wanted, int num_nodes) {
  ALOFT_CO_LET(details, read_details(wanted.details));
  if (details.autoscaler || !details.queue.empty())
    co_return result<void>{};
  const auto indexed = co_await index_.current(
      wanted.accelerator.empty() ? live_index::need::nodes : live_index::need::nodes_and_pods,
      live_index::for_a_report);
  if (!indexed)
    co_return result<void>{};
  create_request request{.offer = std::move(wanted), .num_nodes = num_nodes};
  request.node_names.resize(static_cast<size_t>(num_nodes), "rehearsal");
  ALOFT_CO_LET(planned, best_draft(request, details, {}, *indexed));
  if (!is_worth_trying(planned.fit, request.offer))
    co_return fail(std::move(planned.fit.why));
  co_return result<void>{};
}

result<pod_planner::draft> pod_planner::best_draft(const create_request& request, const pod_details& details,
                                                   pod_plan plan, const gpu_ledger* cluster) const {
  ALOFT_LET(placements, placements_for(request.offer, details, cluster, index_.keys()));
  std::optional<draft> best;
  std::vector<std::string> busy_nodes;
  for (auto& placement : placements) {
    plan.placement = std::move(placement);
    ALOFT_LET(specs, build_pods(request, owner_, plan));
    const auto needs = cluster != nullptr ? read_needs(specs.pods.at(0)) : std::nullopt;
    auto found = needs ? assess_fit(*cluster, plan.placement, *needs, specs.pods.size()) : fit{};
    busy_nodes.insert(busy_nodes.end(), found.nodes.begin(), found.nodes.end());
    if (!best || found.room < best->fit.room)
      best = draft{plan, std::move(specs), std::move(found)};
  }
  best.value().fit.nodes = std::move(busy_nodes);
  return std::move(*best);
}

awaitable<result<pod_planner::draft>> pod_planner::look_again(const create_request& request,
                                                              const pod_details& details, pod_plan plan,
                                                              result<draft> doubtful) {
  if (!doubtful && doubtful.error().code != ec::no_capacity)
    co_return doubtful;
  std::vector<std::string> busy_nodes;
  if (doubtful)
    busy_nodes = doubtful->fit.nodes;
  const auto fresh = co_await recount_.take(std::move(busy_nodes));
  if (!fresh) {
    // In doubt, the scheduler decides.
    if (doubtful)
      doubtful->fit = {};
    co_return doubtful;
  }
  ALOFT_CO_LET(planned, best_draft(request, details, std::move(plan), fresh->get()));
  if (!is_worth_trying(planned.fit, request.offer))
    planned.fit = co_await confirm_lack(request, planned, **fresh);
  co_return std::move(planned);
}

awaitable<fit> pod_planner::confirm_lack(const create_request& request, const draft& planned,
                                         const gpu_ledger& cluster) {
  const auto count = request.node_names.size();
  // If the create is repeated, its pods may have their room already.
  const auto own = co_await pods_of(request.cluster_id);
  if (!own || std::ranges::any_of(*own, [&](const pod& made) {
        return made.metadata.label(token_label) == request.token.text;
      }))
    co_return fit{};
  // Admission may add tolerations, a priority or a queue's gate. If it refuses the pod, ours must do.
  const auto& spec = planned.specs.pods.front();
  const auto admitted = co_await server_.call("POST", server_.path_of("pods?dryRun=All"), spec);
  auto needs = read_needs(admitted ? *admitted : spec);
  if (!needs)
    co_return fit{};
  auto found = assess_fit(cluster, planned.plan.placement, *needs, count);
  if (found.room != room::taken)
    co_return found;
  const bool replaces_holders = own->size() + count > static_cast<size_t>(request.num_nodes);
  if (replaces_holders)
    co_return fit{};
  if (co_await could_preempt(std::move(*needs)))
    co_return fit{};
  co_return found;
}

awaitable<bool> pod_planner::could_preempt(pod_needs needs) {
  // A pod with no class has the priority 0.
  if (!needs.may_preempt || needs.priority > 0)
    co_return needs.may_preempt;
  const auto classes = co_await server_.list<priority_class>("/apis/scheduling.k8s.io/v1/priorityclasses");
  co_return !classes || std::ranges::any_of(classes->items, [&](const priority_class& other) {
    return other.value < needs.priority;
  });
}

awaitable<result<std::vector<pod>>> pod_planner::pods_of(cluster_id cluster) {
  const auto selector = fmt::format("{}={},{}={}", owner_label, owner_, cluster_label, cluster.text);
  ALOFT_CO_LET(listed,
               co_await server_.list<pod>(server_.path_of("pods?labelSelector=" + percent_encode(selector))));
  co_return std::move(listed.items);
}

awaitable<result<pod_group>> pod_planner::group_for(const create_request& request) {
  // A replacement takes the lost pod's share of the quota, but a group whose pods have all ended is closed.
  if (std::ssize(request.node_names) < request.num_nodes) {
    ALOFT_CO_LET(peers, co_await pods_of(request.cluster_id));
    for (const auto& peer : peers)
      if (const auto name = peer.metadata.label(group_label);
          !name.empty() && judge(peer).instance.state != instance_state::broken)
        co_return pod_group{name, peer.metadata.annotation(group_size_annotation)};
  }
  co_return pod_group{"aloft-" + request.token.text, std::to_string(request.node_names.size())};
}

awaitable<result<void>> pod_planner::look_for_runtime() {
  const auto found = co_await server_.call("GET", "/apis/node.k8s.io/v1/runtimeclasses/nvidia");
  if (!found && found.error().code != ec::not_found && found.error().code != ec::forbidden)
    co_return fail(found.error());
  bool exists = found.has_value();
  if (!found && found.error().code == ec::forbidden) {
    // The role `edit` cannot read the class. But admission forbids a pod whose class is missing, before
    // validation finds fault with it.
    const auto tried = co_await server_.call("POST", server_.path_of("pods?dryRun=All"), runtime_probe);
    exists = tried || tried.error().code == ec::invalid;
    if (!exists && tried.error().code != ec::forbidden && tried.error().code != ec::not_found)
      co_return fail(ec::unavailable, tried.error().message, tried.error().hint);
  }
  has_nvidia_runtime_ = exists;
  runtime_known_until_ = std::chrono::steady_clock::now() + runtime_memory;
  co_return result<void>{};
}

} // namespace aloft::kubernetes
