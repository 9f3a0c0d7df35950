#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/api/gpus.hpp"
#include "core/base/time.hpp"

/// What things would cost. daemon/openapi.yaml describes each field.
namespace aloft {

/// What a launch minimises.
ALOFT_ENUM(objective, cost, time)

/// Which clouds a plan prices from their catalogs, whether or not they can be launched on.
ALOFT_ENUM(catalog_scope, none, named, all)

namespace api {

struct candidate {
  std::string infra;
  std::optional<std::string> instance_type;
  std::optional<std::string> accelerators;
  bool spot = false;
  /// For all nodes.
  double price_usd_per_hour = 0;
  std::optional<double> cpus;
  std::optional<double> memory_gib;
  /// Of the whole run, with the transfer of its inputs.
  double estimated_cost_usd = 0;
  double estimated_hours = 1;
};
ALOFT_FIELDS(candidate, infra, instance_type, accelerators, spot, price_usd_per_hour, cpus, memory_gib,
             estimated_cost_usd, estimated_hours)

/// The best candidate of one cloud or context, accelerator and spot choice.
struct plan_row {
  /// Its index.
  size_t candidate = 0;
  /// Best first.
  std::vector<std::string> other_instance_types;
};
ALOFT_FIELDS(plan_row, candidate, other_instance_types)

/// Where prices come from.
struct catalog_origin {
  std::string cloud;
  std::string path;
  timestamp updated_at;
  /// It is not as it was downloaded, so it is never replaced.
  bool edited = false;
};
ALOFT_FIELDS(catalog_origin, cloud, path, updated_at, edited)

/// What a launch would do.
struct plan {
  static constexpr size_t most_candidates = 1000;

  /// Best first: `most_candidates` of them, and then only those of the rows.
  std::vector<candidate> candidates;
  int num_nodes = 1;
  /// Whether the cluster exists, and the one candidate is where it runs.
  bool reuses_cluster = false;
  std::vector<std::string> notices;
  /// How many were ranked.
  size_t fitting = 0;
  std::vector<plan_row> rows;
  std::vector<catalog_origin> catalogs;
};
ALOFT_FIELDS(plan, candidates, num_nodes, reuses_cluster, notices, fitting, rows, catalogs)

/// One machine with accelerators, in one region.
struct price {
  std::string infra;
  std::string instance_type;
  std::string accelerator;
  double count = 0;
  std::optional<double> device_memory_gib;
  std::optional<double> cpus;
  std::optional<double> memory_gib;
  std::optional<double> price_usd_per_hour;
  std::optional<double> spot_price_usd_per_hour;
};
ALOFT_FIELDS(price, infra, instance_type, accelerator, count, device_memory_gib, cpus, memory_gib,
             price_usd_per_hour, spot_price_usd_per_hour)

/// The reply of `GET /v1/prices`.
struct price_report {
  std::vector<price> prices;
  std::vector<catalog_origin> catalogs;
  std::vector<std::string> notices;
};
ALOFT_FIELDS(price_report, prices, catalogs, notices)

/// What `gpus -o json` prints when it shows prices too.
struct gpu_overview {
  std::vector<gpu_node> nodes;
  std::vector<silent_context> failures;
  std::vector<price> prices;
  std::vector<catalog_origin> catalogs;
};
ALOFT_FIELDS(gpu_overview, nodes, failures, prices, catalogs)

} // namespace api
} // namespace aloft
