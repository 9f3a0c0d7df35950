#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "core/json/json.hpp"

namespace aloft {

using fractional_seconds = std::chrono::duration<double>;

struct readiness_probe {
  std::string path = "/";
  fractional_seconds initial_delay{1200};
  fractional_seconds timeout{15};
  /// JSON. With it the probe is a POST.
  std::optional<std::string> post_data;
  std::map<std::string, std::string> headers;
};

/// How many replicas or workers there are.
struct scaling_range {
  int least = 1;
  int most = 1;
  fractional_seconds upscale_delay{300};
  fractional_seconds downscale_delay{1200};
};

ALOFT_ENUM(balancing_policy, least_load, round_robin, instance_aware_least_load)

struct service_spec {
  readiness_probe probe;
  std::optional<int> port;
  /// Both or neither.
  std::optional<std::string> tls_keyfile;
  std::optional<std::string> tls_certfile;
  balancing_policy balancing = balancing_policy::least_load;
  scaling_range replicas;
  /// By accelerator; the empty key stands for all.
  std::map<std::string, double> target_qps_per_replica;
  int num_overprovision = 0;
  int base_ondemand_fallback_replicas = 0;
  bool dynamic_ondemand_fallback = false;
  std::optional<std::string> spot_placer;
};

struct pool_spec {
  scaling_range workers;
  std::optional<int> queue_length_threshold;
};

} // namespace aloft
