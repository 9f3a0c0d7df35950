#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/ids.hpp"
#include "core/cluster/offer.hpp"
#include "core/task/storage.hpp"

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

/// How far an instance has come towards having a machine. It only moves forward, so a report that says less
/// than an earlier one is stale, or was made without asking why.
enum class placing {
  unknown,
  /// A queue has yet to admit it.
  in_queue,
  no_room,
  /// Others are leaving the room that it needs.
  vacating,
  /// A machine is being added for it.
  growing,
  growth_failed,
  placed,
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
  aloft::placing placing = placing::unknown;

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

/// A volume that each of a cluster's nodes mounts.
struct volume_use {
  std::string target;
  std::string sub_path;
  volume_access access = volume_access::read_write_once;
  /// aloft's name for it, and the provider's. Both are empty for one that comes and goes with the cluster.
  std::string name;
  std::string id;
  /// For the latter.
  int size_gib = 0;
  std::optional<std::string> storage_class;
  std::map<std::string, std::string> labels;

  bool is_ephemeral() const { return name.empty(); }
  bool operator==(const volume_use&) const = default;
};
ALOFT_FIELDS(volume_use, target, sub_path, access, name, id, size_gib, storage_class, labels)

/// What a private registry takes for a cluster's image. It is stored encrypted.
struct registry_login {
  std::string server;
  std::string username;
  std::string password;

  bool operator==(const registry_login&) const = default;
};
ALOFT_FIELDS(registry_login, server, username, password)

/// A cluster's nodes, by rank, as they reach each other.
struct roster {
  struct peer {
    std::string name;
    std::string address;
  };

  cluster_id cluster;
  std::vector<peer> nodes;
};

/// Asks for nodes, and first for all that they share: open ports, ephemeral volumes and a login.
struct create_request {
  std::string cluster_name;
  aloft::cluster_id cluster_id;
  create_token token;
  aloft::offer offer;
  /// Those that are missing; none if only ports are.
  std::vector<std::string> node_names;
  std::vector<writable_path> writable_paths;
  /// Of the whole cluster.
  int num_nodes = 1;
  std::string head_name;
  std::vector<port_range> ports;
  std::vector<volume_use> volumes;
  std::optional<registry_login> login;
};

struct create_outcome {
  /// The nodes that are known to exist, also when there is an error.
  std::vector<instance> instances;
  /// Why the others do not. They may yet, if its code is `outcome_unknown`.
  std::optional<failure> error;
};

/// Asks for the deletion of all that a cluster has in an account beside its nodes.
struct release_request {
  aloft::cluster_id cluster_id;
  /// What is known to have been made there, and so must not be given up for lack of a right to look for it.
  std::optional<aloft::offer> opened_ports_on;
  bool made_volumes = false;
};

enum class deletion : bool { under_way, complete };

} // namespace aloft
