#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/time.hpp"
#include "core/json/json.hpp"

/// The parts of the API server's replies that aloft reads, under the API's own names.
namespace aloft::kubernetes {

using string_map = std::map<std::string, std::string>;

constexpr auto managed_by_label = "app.kubernetes.io/managed-by";
constexpr auto owner_label = "aloft/owner";
constexpr auto token_label = "aloft/token";
constexpr auto cluster_label = "aloft/cluster-id";
/// `head` or `worker`.
constexpr auto role_label = "aloft/role";
constexpr auto cluster_annotation = "aloft/cluster";
/// On pods that have accelerators.
constexpr auto accelerated_label = "aloft/accelerated";
/// Why a pod had no room when it was made: others were about to free it, or the cluster lacked it.
constexpr auto vacancy_annotation = "aloft/awaits-vacancy";
constexpr auto lack_annotation = "aloft/lacked";
constexpr auto queue_label = "kueue.x-k8s.io/queue-name";
constexpr auto group_label = "kueue.x-k8s.io/pod-group-name";
constexpr auto group_size_annotation = "kueue.x-k8s.io/pod-group-total-count";
/// SkyPilot's name for it, which people's pod_config refers to.
constexpr auto main_container = "ray-node";

struct object_meta {
  std::string name;
  std::string uid;
  std::string resourceVersion;
  std::optional<std::string> deletionTimestamp;
  std::int64_t deletionGracePeriodSeconds = 0;
  string_map labels;
  string_map annotations;

  /// Empty if there is none.
  std::string label(const std::string& key) const;
  std::string annotation(const std::string& key) const;
};
ALOFT_FIELDS(object_meta, name, uid, resourceVersion, deletionTimestamp, deletionGracePeriodSeconds, labels,
             annotations)

struct container_detail {
  std::string reason;
  std::string message;
  int exitCode = 0;
};
ALOFT_FIELDS(container_detail, reason, message, exitCode)

struct container_state {
  std::optional<container_detail> waiting;
  std::optional<container_detail> running;
  std::optional<container_detail> terminated;
};
ALOFT_FIELDS(container_state, waiting, running, terminated)

struct container_status {
  std::string name;
  container_state state;
};
ALOFT_FIELDS(container_status, name, state)

struct pod_condition {
  std::string type;
  std::string status;
  std::string reason;
  std::string message;
};
ALOFT_FIELDS(pod_condition, type, status, reason, message)

struct pod_status {
  std::string phase;
  std::string reason;
  std::string message;
  std::string podIP;
  std::string nominatedNodeName;
  std::vector<pod_condition> conditions;
  std::vector<container_status> initContainerStatuses;
  std::vector<container_status> containerStatuses;
};
ALOFT_FIELDS(pod_status, phase, reason, message, podIP, nominatedNodeName, conditions, initContainerStatuses,
             containerStatuses)

struct pod {
  object_meta metadata;
  pod_status status;
};
ALOFT_FIELDS(pod, metadata, status)

struct priority_class {
  std::int64_t value = 0;
};
ALOFT_FIELDS(priority_class, value)

struct object_reference {
  std::string name;
  std::string uid;
};
ALOFT_FIELDS(object_reference, name, uid)

struct event {
  std::string reason;
  std::string message;
  std::optional<timestamp> lastTimestamp;
  std::optional<timestamp> eventTime;
  object_reference involvedObject;
};
ALOFT_FIELDS(event, reason, message, lastTimestamp, eventTime, involvedObject)

/// The body of a refusal.
struct api_status {
  std::string reason;
  std::string message;
  int code = 0;
};
ALOFT_FIELDS(api_status, reason, message, code)

/// The lines of a watch.
struct pod_change {
  std::string type;
  pod object;
};
ALOFT_FIELDS(pod_change, type, object)

struct watch_error {
  api_status object;
};
ALOFT_FIELDS(watch_error, object)

struct server_version {
  std::string gitVersion;
};
ALOFT_FIELDS(server_version, gitVersion)

struct access_verdict {
  bool allowed = false;
};
ALOFT_FIELDS(access_verdict, allowed)

struct access_review {
  access_verdict status;
};
ALOFT_FIELDS(access_review, status)

struct plugin_credentials {
  std::string token;
  std::string clientCertificateData;
  std::string clientKeyData;
  std::optional<timestamp> expirationTimestamp;
};
ALOFT_FIELDS(plugin_credentials, token, clientCertificateData, clientKeyData, expirationTimestamp)

/// What an exec plugin prints.
struct exec_credential {
  plugin_credentials status;
};
ALOFT_FIELDS(exec_credential, status)

template <class Item>
struct listing {
  std::vector<Item> items;
  std::string resource_version;
  /// Empty on the last page.
  std::string next_page;
};

/// Ready for the items above; for others, include read_listing.hpp.
template <class Item>
result<listing<Item>> read_listing(std::string_view json);

} // namespace aloft::kubernetes
