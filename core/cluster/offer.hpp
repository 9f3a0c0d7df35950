#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "core/json/json.hpp"
#include "core/task/resources.hpp"

namespace aloft {

/// Whose machines they are. A cluster stays bound to this, whatever the defaults become.
struct account {
  std::string provider;
  /// On Kubernetes, the context.
  std::string name;
  /// On Kubernetes, the namespace.
  std::string scope;
  /// What `name` stood for, since a name can be given to something else. Empty if that is not known.
  std::string fingerprint;
  /// Set where each region is listed and rate-limited apart.
  std::string region;
  /// A workspace's own key, where `name` does not say which is used.
  std::string key_file;

  auto operator<=>(const account&) const = default;
};
ALOFT_FIELDS(account, provider, name, scope, fingerprint, region, key_file)

/// A kind of node that a provider could create, with all that it needs to do so.
struct offer {
  aloft::account account;
  std::string region;
  std::string zone;
  std::string instance_type;
  double cpus = 0;
  double memory_gib = 0;
  /// Empty if it has none.
  std::string accelerator;
  int accelerator_count = 0;
  std::string image;
  bool spot = false;
  /// For one node.
  double price_usd_per_hour = 0;
  std::map<std::string, std::string> labels;
  /// How long a node may stay `queued` before the launch moves on; nothing waits for ever.
  std::optional<std::chrono::seconds> patience;
  /// How long a create that went unanswered may still take effect, or a listing miss a new node.
  std::chrono::seconds settling_time{0};
  /// Whatever else the provider wants kept for its `create`.
  raw_json details;
  /// The planner copies these two from the provider's kind.
  std::string provider_display_name;
  bool runs_as_daemon = false;
  /// And these from the alternative that it serves.
  std::vector<port_range> ports;
  /// Whether the user chose `patience`. If not, it is stretched while room is being made.
  bool patience_is_firm = false;
  /// How long a queue may keep a node waiting, before `patience` begins; nothing waits for ever.
  std::optional<std::chrono::seconds> queue_patience;

  bool is_arm64 = false;
  /// Whatever the provider wants kept with each node, to log in to it and to name it in calls.
  raw_json access;
  /// Whether its nodes can be stopped and started, keeping their disks.
  bool can_stop = false;
  /// Whether a node's own `self_stop` ends its bill, and so can stand in for a daemon that is away.
  bool can_end_itself = false;
  /// Whether each create makes more than nodes, which `release` deletes.
  bool needs_release = false;
  /// How long a lack of capacity or quota is taken to last, so that other launches skip it.
  std::chrono::seconds refusal_memory{0};
  /// How long a node may take to run, and then again to let the daemon in. The planner gives a catalog's
  /// offers ten minutes unless their provider says otherwise.
  std::optional<std::chrono::seconds> boot_patience;
  /// How many hosts one of the task's nodes is, as a TPU slice is several. Each is a node of the cluster, and
  /// the shape and price above are one host's.
  int hosts_per_node = 1;
  /// Set where buckets can be mounted only at paths that were fixed when the node was made: those paths.
  std::optional<std::vector<std::string>> bucket_mount_points;

  bool operator==(const offer&) const = default;
};
ALOFT_FIELDS(offer, account, region, zone, instance_type, cpus, memory_gib, accelerator, accelerator_count,
             image, spot, price_usd_per_hour, labels, patience, settling_time, details, provider_display_name,
             runs_as_daemon, ports, patience_is_firm, queue_patience, is_arm64, access, can_stop,
             can_end_itself, needs_release, refusal_memory, boot_patience, hosts_per_node,
             bucket_mount_points)

} // namespace aloft
