#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/concealment.hpp"
#include "core/task/resources.hpp"
#include "core/task/service.hpp"
#include "core/task/storage.hpp"
#include "core/yaml/finding.hpp"

namespace aloft {

using variables = std::map<std::string, std::string>;

struct git_source {
  std::string url;
  /// A branch, tag or commit; empty for the default branch.
  std::string ref;
};

/// A file or directory on the client that is copied to the nodes.
struct local_mount {
  /// Absolute, under `~/`, or relative to `~/sky_workdir`.
  std::string target;
  std::string source;
};

/// A secret that a server keeps, named by `managed_secrets` or by `secrets:NAME`.
struct stored_secret {
  std::string name;
  std::optional<std::string> mount_path;
};

/// An entry of `inputs` or `outputs`.
struct data_estimate {
  std::string url;
  double size_gib = 0;
};

/// A script that runs when a cluster is about to go.
struct lifecycle_hook {
  std::string run;
  bool on_stop = true;
  bool on_preemption = true;
  bool on_down = true;
  std::chrono::seconds timeout{3600};
};

/// One task, checked, with overrides applied and variables substituted.
struct task {
  std::optional<std::string> name;
  int num_nodes = 1;
  /// Never empty.
  std::vector<resources> alternatives;
  /// Whether they rank by position rather than by price.
  bool ordered = false;
  std::optional<std::string> setup;
  std::optional<std::string> run;
  variables envs;
  variables secrets;
  /// None, a local path, or a repository.
  std::variant<std::monostate, std::string, git_source> workdir;
  std::vector<local_mount> local_mounts;
  /// All in it that aloft does not act on, whatever the provider.
  std::vector<finding> findings;

  std::vector<url_mount> url_mounts;
  std::vector<bucket_mount> bucket_mounts;
  std::vector<disk_mount> disk_mounts;
  std::vector<volume_mount> volume_mounts;
  std::vector<stored_secret> stored_secrets;
  std::vector<lifecycle_hook> hooks;
  std::optional<service_spec> service;
  std::optional<pool_spec> pool;
  std::optional<data_estimate> inputs;
  std::optional<data_estimate> outputs;
  std::optional<std::string> event_callback;
  bool api_server_access = true;
  std::optional<std::chrono::seconds> max_runtime;
  /// How often it saves its work. Only a deadline uses it.
  std::optional<std::chrono::seconds> checkpoint_interval;
  /// Those that were substituted into its mounts and volumes.
  secret_parts secrets_in_paths;
};

} // namespace aloft
