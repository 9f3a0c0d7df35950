#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/reflect.hpp"

namespace aloft {

/// Where to run. An empty part is left open.
struct infra {
  /// Lower case, and `kubernetes` for `k8s`.
  std::string cloud;
  /// On Kubernetes, the context.
  std::string region;
  std::string zone;

  bool operator==(const infra&) const = default;
};

/// `cloud[/region[/zone]]`, with `*` for an open part.
std::string to_string(const infra& place);

ALOFT_ENUM(bound, exactly, at_least, per_cpu)

/// `4`, `4+` or, for memory, `4x`.
struct amount {
  double value = 0;
  bound kind = bound::exactly;

  bool operator==(const amount&) const = default;
};

struct accelerator_request {
  /// As written. Empty if any model with `memory_gib` will do.
  std::string name;
  double count = 1;
  std::optional<amount> memory_gib;
  std::string manufacturer;

  bool operator==(const accelerator_request&) const = default;
};

/// `H100:2`, `nvidia:40GB+:1`.
std::string to_string(const accelerator_request& wanted);

ALOFT_ENUM(disk_class, low, medium, high, ultra, best)
ALOFT_ENUM(network_class, standard, best)

/// Inclusive.
struct port_range {
  int first = 0;
  int last = 0;

  auto operator<=>(const port_range&) const = default;
};
ALOFT_FIELDS(port_range, first, last)

/// Sorted, and merged where they touch.
std::vector<port_range> merged(std::vector<port_range> ports, const std::vector<port_range>& more = {});

/// `80, 9000-9010`.
std::string to_string(const std::vector<port_range>& ports);

/// What keeps a cluster from being idle.
ALOFT_ENUM(idle_test, jobs_and_ssh, jobs, none)

struct autostop_request {
  /// False cancels the cluster's autostop.
  bool enabled = true;
  /// At least a minute.
  std::chrono::minutes idle{1};
  bool down = false;
  idle_test wait_for = idle_test::jobs_and_ssh;

  bool operator==(const autostop_request&) const = default;
};

ALOFT_ENUM(recovery_strategy, eager_next_region, failover)

struct recovery_policy {
  recovery_strategy strategy = recovery_strategy::eager_next_region;
  int max_restarts_on_errors = 0;
  std::vector<int> recover_on_exit_codes;

  bool operator==(const recovery_policy&) const = default;
};

/// `accelerator_args`.
struct tpu_options {
  std::optional<std::string> runtime_version;
  std::optional<std::string> name;
  bool tpu_vm = true;
  bool queued_resource = false;

  bool operator==(const tpu_options&) const = default;
};

struct local_disk_request {
  bool nvme = true;
  amount size_gib{100, bound::at_least};

  bool operator==(const local_disk_request&) const = default;
};

/// What one node needs, under one of a task's alternatives. What was not written is empty.
struct resources {
  infra place;
  std::optional<std::string> instance_type;
  std::optional<accelerator_request> accelerators;
  std::optional<amount> cpus;
  std::optional<amount> memory_gib;
  std::optional<bool> use_spot;
  std::optional<int> disk_size_gib;
  std::optional<int> ephemeral_storage_gib;
  /// As written, with any `docker:`, by region. The empty key stands for every region.
  std::map<std::string, std::string> image_ids;
  std::map<std::string, std::string> labels;
  std::optional<double> max_hourly_cost;
  int priority = 0;
  std::optional<std::string> priority_class;
  std::optional<disk_class> disk_tier;
  std::optional<network_class> network_tier;
  std::optional<local_disk_request> local_disk;
  std::optional<tpu_options> tpu;
  /// Sorted, and merged where they touch.
  std::vector<port_range> ports;
  /// The same in all of a task's alternatives.
  std::optional<autostop_request> autostop;
  std::optional<recovery_policy> job_recovery;
  /// How long the task takes under this alternative. It only ranks offers, and limits nothing.
  std::optional<std::chrono::seconds> estimated_runtime;

  bool operator==(const resources&) const = default;
};

} // namespace aloft
