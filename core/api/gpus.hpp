#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/reflect.hpp"

/// What `aloftctl gpus` shows. A count that is unknown is null.
namespace aloft::api {

/// A further kind of accelerator on a node, such as MIG slices beside whole GPUs.
struct gpu_share {
  std::optional<std::string> accelerator;
  std::string resource;
  std::optional<std::int64_t> total;
  std::optional<std::int64_t> allocated;
  std::optional<std::int64_t> free;
};
ALOFT_FIELDS(gpu_share, accelerator, resource, total, allocated, free)

struct gpu_node {
  std::optional<std::string> context;
  std::string name;
  std::optional<std::string> accelerator;
  std::optional<std::int64_t> total;
  std::optional<std::int64_t> allocated;
  std::optional<std::int64_t> free;
  /// Why it is unavailable, or why a count is unknown.
  std::optional<std::string> reason;
  std::string resource;
  std::vector<gpu_share> others;
  /// Of TPUs, such as `2x4`.
  std::optional<std::string> topology;
};
ALOFT_FIELDS(gpu_node, context, name, accelerator, total, allocated, free, reason, resource, others, topology)

/// A node's own accelerators, and then its others.
std::vector<gpu_share> shares_of(const gpu_node& node);
/// The first that is added becomes the node's own.
void add_share(gpu_node& node, gpu_share share);

/// An account or context that could not be asked.
struct silent_context {
  std::string context;
  std::string message;
  std::optional<std::string> hint;
};
ALOFT_FIELDS(silent_context, context, message, hint)

/// The reply of `GET /v1/gpus`.
struct gpu_report {
  std::vector<gpu_node> nodes;
  std::vector<silent_context> failures;
};
ALOFT_FIELDS(gpu_report, nodes, failures)

} // namespace aloft::api
