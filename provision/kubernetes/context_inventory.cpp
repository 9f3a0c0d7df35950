#include "provision/kubernetes/context_inventory.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/cluster/accelerators.hpp"
#include "provision/kubernetes/listing/quantity.hpp"
#include "provision/kubernetes/loose_json.hpp"
#include "provision/kubernetes/pod_state.hpp"
#include "provision/kubernetes/read_listing.hpp"

namespace aloft::kubernetes {
namespace {

struct sighted_meta {
  std::string name;
  std::string namespace_;
  std::optional<timestamp> creationTimestamp;
  std::optional<std::string> deletionTimestamp;
  string_map labels;
  string_map annotations;
};
ALOFT_FIELDS(sighted_meta, name, namespace_, creationTimestamp, deletionTimestamp, labels, annotations)

struct sighted_pod {
  sighted_meta metadata;
  raw_json spec;
  pod_status status;
};
ALOFT_FIELDS(sighted_pod, metadata, spec, status)

/// A value that may be missing.
std::string value_in(const string_map& values, const std::string& key) {
  const auto found = values.find(key);
  return found == values.end() ? "" : found->second;
}

/// Those that every pod of the context gets.
std::vector<toleration> tolerations_in(const kubernetes_settings& settings) {
  std::vector<toleration> all;
  simdjson::dom::parser parser;
  for (const auto& layer : settings.pod_configs)
    for (const auto& one : items_of(parser.parse(layer.text)["spec"]["tolerations"]))
      all.push_back(
          {text_of(one["key"]), text_of(one["operator"]), text_of(one["value"]), text_of(one["effect"])});
  return all;
}

/// The model that a pod's affinity asks for; empty if it names none.
std::string model_in(const loose_json& spec) {
  std::string model;
  const auto terms = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
  for (const auto& wanted : items_of(terms["nodeSelectorTerms"].at(0)["matchExpressions"]))
    if (std::ranges::find(accelerator_label_keys, text_of(wanted["key"])) != accelerator_label_keys.end())
      model = text_of(wanted["values"].at(0));
  return model.empty() || model.starts_with("tpu-") ? model : accelerator_model(model);
}

/// As `status` words it: `H100:2, 8 CPUs, 32 GiB`.
std::string shape_of(const raw_json& pod_spec, const accelerator_keys& keys) {
  simdjson::dom::parser parser;
  const loose_json spec = parser.parse(pod_spec.text);
  const loose_json requests = spec["containers"].at(0)["resources"]["requests"];
  std::vector<std::string> parts;
  if (simdjson::dom::object all; requests.get(all) == simdjson::SUCCESS) {
    for (const auto request : all) {
      if (!keys.contains(request.key))
        continue;
      const auto model = request.key.contains("/mig-") ? "" : model_in(spec);
      parts.push_back(
          fmt::format("{}:{}", model.empty() ? request.key : model, text_of(requests[request.key])));
    }
  }
  if (const auto thousandths = parse_quantity(text_of(requests["cpu"]), quantity_unit::thousandths))
    parts.push_back(
        fmt::format("{:g} CPU{}", static_cast<double>(*thousandths) / 1000, *thousandths == 1000 ? "" : "s"));
  // A task's GiB is asked for as a decimal G.
  if (const auto bytes = parse_quantity(text_of(requests["memory"])))
    parts.push_back(fmt::format("{:.4g} GiB", static_cast<double>(*bytes) / 1e9));
  return join(parts, ", ");
}

instance instance_of(const sighted_pod& sighted) {
  pod plain{.status = sighted.status};
  plain.metadata.name = sighted.metadata.name;
  plain.metadata.deletionTimestamp = sighted.metadata.deletionTimestamp;
  return judge(plain).instance;
}

void judge_by_pods(aloft::api::sighting& cluster, const std::vector<const sighted_pod*>& pods) {
  cluster.state = cluster_state::terminating;
  if (std::ranges::all_of(pods, [](const auto* one) { return one->metadata.deletionTimestamp.has_value(); }))
    return;
  cluster.state = cluster_state::up;
  for (const auto* one : pods) {
    const auto seen = instance_of(*one);
    if (seen.state == instance_state::running)
      continue;
    cluster.state =
        seen.state < instance_state::running ? cluster_state::provisioning : cluster_state::degraded;
    if (!seen.reason.empty())
      cluster.reason = fmt::format("{}: {}", seen.name, seen.reason);
    if (cluster.state == cluster_state::degraded)
      return;
  }
}

std::vector<aloft::api::sighting> clusters_among(const std::vector<sighted_pod>& pods,
                                                 const accelerator_keys& keys) {
  // By name, namespace, owner and id: a name can be in use many times over.
  std::map<std::array<std::string, 4>, std::vector<const sighted_pod*>> groups;
  for (const auto& one : pods) {
    const auto& about = one.metadata;
    if (auto name = value_in(about.annotations, cluster_annotation); !name.empty())
      groups[{std::move(name), about.namespace_, value_in(about.labels, owner_label),
              value_in(about.labels, cluster_label)}]
          .push_back(&one);
  }
  std::vector<aloft::api::sighting> clusters;
  for (const auto& [key, members] : groups) {
    aloft::api::sighting cluster{
        .name = key[0],
        .namespace_ = key[1],
        .resources = fmt::format("{}x ({})", members.size(), shape_of(members.front()->spec, keys)),
        .launched_at = members.front()->metadata.creationTimestamp,
        .owner = key[2],
        .id = key[3]};
    for (const auto* one : members) {
      cluster.pods.push_back(one->metadata.name);
      cluster.launched_at = std::min(cluster.launched_at, one->metadata.creationTimestamp);
    }
    judge_by_pods(cluster, members);
    clusters.push_back(std::move(cluster));
  }
  return clusters;
}

} // namespace

awaitable<result<aloft::api::gpu_report>> context_inventory::accelerators(
    std::shared_ptr<const config> settings) {
  const auto& context = server_.where().name;
  auto ledger = co_await index_.current(live_index::need::nodes_and_pods, live_index::for_a_report);
  if (!ledger && is_missing_right(ledger.error()))
    ledger.error().hint = "ask for the right to list and watch nodes; launches work without it";
  ALOFT_CO_TRY(ledger);
  aloft::api::gpu_report report{(*ledger)->report(context, tolerations_in(settings->kubernetes(context)))};
  if (const auto& why = index_.pods_failure(); why && !is_missing_right(*why))
    report.failures.push_back(as_silent(context, *why));
  co_return report;
}

awaitable<result<aloft::api::sighting_report>> context_inventory::clusters() {
  // The index knows a dead server, which a listing would wait for again and again.
  if (auto alive = co_await index_.current(live_index::need::nodes, live_index::for_a_report);
      !alive && !is_missing_right(alive.error()))
    co_return fail(std::move(alive).error());
  const auto& where = server_.where();
  const auto query = "pods?labelSelector=" + percent_encode(fmt::format("{}=aloft", managed_by_label));
  aloft::api::sighting_report report;
  auto listed = co_await server_.list<sighted_pod>("/api/v1/" + query);
  if (!listed && is_missing_right(listed.error())) {
    listed = co_await server_.list<sighted_pod>(server_.path_of(query));
    report.notices.push_back(
        fmt::format("context {}: only the namespace {} is shown, for lack of the right to list all pods",
                    quote(where.name), quote(where.scope)));
  }
  ALOFT_CO_TRY(listed);
  report.clusters = clusters_among(listed->items, index_.keys());
  for (auto& cluster : report.clusters) {
    cluster.context = where.name;
    cluster.is_ours = cluster.owner == owner_;
  }
  co_return report;
}

} // namespace aloft::kubernetes
