#include "provision/kubernetes/claim_queries.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "provision/kubernetes/read_listing.hpp"

namespace aloft::kubernetes {
namespace {

struct claim_source {
  std::string claimName;
};
ALOFT_FIELDS(claim_source, claimName)

struct pod_volume {
  claim_source persistentVolumeClaim;
};
ALOFT_FIELDS(pod_volume, persistentVolumeClaim)

struct mounting_spec {
  std::vector<pod_volume> volumes;
};
ALOFT_FIELDS(mounting_spec, volumes)

struct mounting_pod {
  annotated_meta metadata;
  mounting_spec spec;
};
ALOFT_FIELDS(mounting_pod, metadata, spec)

failure harmless(failure why) {
  if (why.code == ec::outcome_unknown)
    why.code = ec::unavailable;
  return why;
}

template <class Item>
awaitable<result<std::vector<Item>>> items_at(api& server, std::string path) {
  auto listed = co_await server.list<Item>(std::move(path));
  if (!listed)
    co_return fail(harmless(std::move(listed).error()));
  co_return std::move(listed->items);
}

} // namespace

std::string path_of_claim(const api& server, std::string_view name) {
  return server.path_of("persistentvolumeclaims/" + percent_encode(name));
}

awaitable<result<std::optional<claim>>> find_claim(api& server, std::string name) {
  auto found = co_await server.read<claim>("GET", path_of_claim(server, name));
  if (!found && found.error().code == ec::not_found)
    co_return std::nullopt;
  if (!found)
    co_return fail(harmless(std::move(found).error()));
  if (found->metadata.name != name)
    co_return fail(ec::unavailable, "the API server's reply is not the claim " + quote(name));
  co_return std::move(*found);
}

awaitable<result<std::vector<claim>>> list_claims(api& server) {
  return items_at<claim>(server, server.path_of("persistentvolumeclaims"));
}

awaitable<result<std::vector<storage_class>>> list_classes(api& server) {
  return items_at<storage_class>(server, "/apis/storage.k8s.io/v1/storageclasses");
}

awaitable<binding_evidence> gather_evidence(api& server) {
  auto classes = co_await list_classes(server);
  auto events = co_await items_at<claim_event>(
      server,
      server.path_of("events?fieldSelector=" + percent_encode("involvedObject.kind=PersistentVolumeClaim")));
  co_return binding_evidence{std::move(classes).value_or(std::vector<storage_class>{}),
                             std::move(events).value_or(std::vector<claim_event>{})};
}

awaitable<result<std::map<std::string, std::vector<volume_user>>>> list_claim_users(
    api& server, std::string owner, std::optional<cluster_id> own_cluster) {
  const auto unfinished = percent_encode("status.phase!=Succeeded,status.phase!=Failed");
  ALOFT_CO_LET(pods,
               co_await items_at<mounting_pod>(server, server.path_of("pods?fieldSelector=" + unfinished)));
  std::map<std::string, std::vector<volume_user>> users;
  for (const auto& [metadata, spec] : pods) {
    const bool is_ours = value_at(metadata.labels, owner_label) == owner;
    if (is_ours && own_cluster == cluster_id{value_at(metadata.labels, cluster_label)})
      continue;
    std::set<std::string> mounted;
    for (const auto& [source] : spec.volumes)
      if (!source.claimName.empty() && mounted.insert(source.claimName).second)
        users[source.claimName].push_back(
            {"pod", metadata.name, is_ours ? value_at(metadata.annotations, cluster_annotation) : ""});
  }
  co_return users;
}

awaitable<result<void>> check_no_pod_keeps(api& server, std::vector<std::string> claim_names) {
  const auto scheduled = percent_encode("spec.nodeName!=");
  ALOFT_CO_LET(pods,
               co_await items_at<mounting_pod>(server, server.path_of("pods?fieldSelector=" + scheduled)));
  for (const auto& [metadata, spec] : pods)
    for (const auto& [source] : spec.volumes)
      if (std::ranges::find(claim_names, source.claimName) != claim_names.end())
        co_return fail(ec::failed, fmt::format("Kubernetes keeps the claim {} until the pod {} is deleted",
                                               quote(source.claimName), quote(metadata.name)));
  co_return result<void>{};
}

} // namespace aloft::kubernetes
