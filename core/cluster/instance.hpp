#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/ids.hpp"
#include "core/cluster/offer.hpp"

/// What clusters and providers say to each other.
namespace aloft {

enum class instance_state {
  /// The provider has said that it has no room for it yet.
  queued,
  starting,
  running,
  /// It exists, but will not run, or not again.
  broken,
  /// It no longer exists.
  gone,
};

/// A provider's word on one machine or pod.
struct instance {
  std::string name;
  create_token token;
  instance_state state = instance_state::starting;
  /// What it waits for, or what happened to it, in the provider's own words.
  std::string reason;
  /// The provider's own identifier.
  std::string id;
  /// Where the cluster's other nodes reach it. Set once it runs.
  std::string address;
  /// Its GPUs, as CUDA_VISIBLE_DEVICES names them. Empty means 0, 1 and so on.
  std::vector<std::string> devices;

  bool operator==(const instance&) const = default;
};

/// Finds a node again.
struct node_ref {
  aloft::account account;
  /// Never used twice. At most 63 lower-case letters, digits and `-`.
  std::string name;

  auto operator<=>(const node_ref&) const = default;
};

/// An absolute path that files will be copied to, and that a node's user must be able to write.
struct writable_path {
  std::string path;
  bool is_directory = true;

  bool operator==(const writable_path&) const = default;
};
ALOFT_FIELDS(writable_path, path, is_directory)

struct create_request {
  std::string cluster_name;
  aloft::cluster_id cluster_id;
  create_token token;
  aloft::offer offer;
  std::vector<std::string> node_names;
  std::vector<writable_path> writable_paths;
};

struct create_outcome {
  /// The nodes that are known to exist, also when there is an error.
  std::vector<instance> instances;
  /// Why the others do not. They may yet, if its code is `outcome_unknown`.
  std::optional<failure> error;
};

enum class deletion : bool { under_way, complete };

} // namespace aloft
