#pragma once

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
};

} // namespace aloft
