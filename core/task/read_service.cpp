#include <fmt/core.h>

#include "core/task/sections.hpp"
#include "core/task/values.hpp"

namespace aloft {
namespace {

using yaml::kind;
using yaml::node;
using yaml::refuse;

void read_seconds(const node& value, fractional_seconds& time) {
  if (value)
    time = fractional_seconds{value.number};
}

/// `noun` is `replicas` or `workers`, as the keys spell it.
result<scaling_range> read_range(const node& section, std::string_view noun, int fixed) {
  scaling_range range;
  const auto& most = section[fmt::format("max_{}", noun)];
  range.least = section[fmt::format("min_{}", noun)].integer().value_or(fixed);
  range.most = most.integer().value_or(range.least);
  if (range.most < range.least)
    return refuse(most.at, fmt::format("max_{} must be at least {}", noun, range.least));
  read_seconds(section["upscale_delay_seconds"], range.upscale_delay);
  read_seconds(section["downscale_delay_seconds"], range.downscale_delay);
  return range;
}

result<readiness_probe> read_probe(const node& value) {
  readiness_probe probe;
  const auto& path = value.is(kind::map) ? value["path"] : value;
  probe.path = path.string().value_or(probe.path);
  if (!probe.path.starts_with('/') && !path.incomplete)
    return refuse(path.at, "the readiness probe's path must start with \"/\"");
  read_seconds(value["initial_delay_seconds"], probe.initial_delay);
  read_seconds(value["timeout_seconds"], probe.timeout);
  const auto& body = value["post_data"];
  probe.post_data = body.is(kind::map) ? json_text(body) : body.string();
  probe.headers = read_string_map(value["headers"]);
  return probe;
}

result<service_spec> read_replicas(const node& section) {
  const auto& policy = section["replica_policy"];
  if (policy && section["replicas"])
    return refuse(section.find("replicas")->key.at, "service cannot have both replicas and replica_policy",
                  "keep one of them");
  ALOFT_LET(probe, read_probe(section["readiness_probe"]));
  ALOFT_LET(range, read_range(policy, "replicas", section["replicas"].integer().value_or(1)));
  service_spec service{
      .probe = std::move(probe),
      .port = section["ports"].integer(),
      .tls_keyfile = section["tls"]["keyfile"].string(),
      .tls_certfile = section["tls"]["certfile"].string(),
      .balancing = read_enum<balancing_policy>(section["load_balancing_policy"])
                       .value_or(balancing_policy::least_load),
      .replicas = range,
      .num_overprovision = policy["num_overprovision"].integer().value_or(0),
      .base_ondemand_fallback_replicas = policy["base_ondemand_fallback_replicas"].integer().value_or(0),
      .dynamic_ondemand_fallback = policy["dynamic_ondemand_fallback"].boolean().value_or(false),
      .spot_placer = policy["spot_placer"].string()};
  const auto& target = policy["target_qps_per_replica"];
  if (target && !target.is(kind::map))
    service.target_qps_per_replica[""] = target.number;
  for (const auto& [accelerator, rate] : target.members)
    service.target_qps_per_replica[accelerator.text] = rate.number;
  return service;
}

} // namespace

result<void> read_service(const node& document, task& out, gap_report& report) {
  const auto& service = document["service"];
  if (service && document["pool"])
    return refuse(document.find("pool")->key.at, "a task cannot have both service and pool",
                  "keep one of them");
  // SkyPilot also writes a pool as a service with the key `pool`.
  const auto& inner = service["pool"];
  if (document["pool"] || inner.is(kind::map) || inner.number != 0) {
    const auto& pool = service ? inner : document["pool"];
    const auto& fixed = pool["workers"] ? pool["workers"] : service["workers"];
    ALOFT_LET(range, read_range(pool, "workers", fixed.integer().value_or(1)));
    out.pool = pool_spec{range, pool["queue_length_threshold"].integer()};
    report.uses("task.pool", document.find(service ? "service" : "pool")->key.at);
  } else if (service) {
    ALOFT_LET(spec, read_replicas(service));
    out.service = std::move(spec);
    report.uses("task.service", document.find("service")->key.at);
  }
  return {};
}

} // namespace aloft
