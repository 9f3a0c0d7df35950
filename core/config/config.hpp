#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/default_workspace.hpp"
#include "core/json/json.hpp"
#include "core/yaml/finding.hpp"

namespace aloft {

/// The `daemon` section, which only the daemon's own config.yaml can set.
struct daemon_settings {
  /// User names. Root and the daemon's own user are always admins.
  std::vector<std::string> admins;
  std::string log_level = "info";
  /// From SIGTERM to SIGKILL, when a job is cancelled.
  std::chrono::seconds cancel_grace{30};
  std::uint64_t disk_reserve_mib = 256;
  /// For each user.
  std::uint64_t upload_quota_mib = 102'400;
  /// For each script on each node.
  std::uint64_t log_quota_mib = 16'384;
  /// For all logs of each user.
  std::uint64_t user_log_quota_mib = 1'048'576;
  size_t max_clusters = 20'000;
  /// For each user.
  int requests_per_second = 20'000;
};

ALOFT_ENUM(autoscaler_kind, generic, gke, karpenter, coreweave, nebius)
ALOFT_ENUM(port_mode, loadbalancer, ingress, podip)

/// A node is allowed if it has one of these labels or names. If there are none, all are.
struct allowed_nodes {
  std::map<std::string, std::string> labels;
  std::vector<std::string> names;
};
ALOFT_FIELDS(allowed_nodes, labels, names)

/// What applies in one Kubernetes context: the `kubernetes` section, `context_configs` and the task's.
struct kubernetes_settings {
  std::optional<std::string> namespace_name;
  std::optional<std::string> default_image;
  std::optional<std::string> remote_identity;
  /// Negative waits for ever.
  std::optional<std::chrono::seconds> provision_timeout;
  /// Objects, weakest first. They merge into a pod by rules of their own, so they are kept apart.
  std::vector<raw_json> pod_configs;
  std::vector<raw_json> custom_metadata;
  std::optional<autoscaler_kind> autoscaler;
  std::optional<port_mode> ports;
  /// A LocalQueue of Kueue's, and how long it may keep pods waiting.
  std::optional<std::string> queue;
  std::optional<std::chrono::seconds> admission_timeout;
  /// GKE's Dynamic Workload Scheduler.
  std::optional<bool> dws;
  std::optional<std::chrono::minutes> dws_max_run_duration;
  /// The limits of CPU and memory, as a multiple of the requests; 0 sets none.
  std::optional<double> limit_factor;
  std::optional<allowed_nodes> nodes;
};

/// What one layer says of some contexts.
struct kubernetes_layer {
  /// Nothing for every context.
  std::optional<std::string> context;
  /// Whether `context` is a shell pattern rather than a name.
  bool is_pattern = false;
  kubernetes_settings settings;
};

struct catalog_settings {
  bool update = true;
  std::optional<std::string> url;
};

/// The layers of config.yaml, checked and merged.
struct config {
  daemon_settings daemon;
  /// Whether it exists, and whom it admits, is for the daemon to check.
  std::string workspace = default_workspace;
  std::set<std::string, std::less<>> disabled_in_workspace;
  /// Lower case; nothing allows all.
  std::optional<std::vector<std::string>> allowed_clouds;
  /// Nothing means the current context alone, unless `all_contexts`.
  std::optional<std::vector<std::string>> allowed_contexts;
  bool all_contexts = false;
  /// Keys that a client's layer set and that lend the daemon's rights, such as `kubernetes.pod_config`.
  std::vector<std::string> privileged_keys;
  std::vector<finding> findings;
  /// Weakest first.
  std::vector<kubernetes_layer> kubernetes_layers;
  catalog_settings catalog;
  /// `<cloud>.endpoint`, by cloud.
  std::map<std::string, std::string> endpoints;
  /// The merged and checked sections that providers read for themselves: each cloud's, `docker` and
  /// `provision`.
  std::map<std::string, raw_json> sections;

  kubernetes_settings kubernetes(const std::string& context) const;
  /// A JSON object, which is empty if no layer has the section.
  std::string section(const std::string& name) const;
};

} // namespace aloft
