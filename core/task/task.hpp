#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/task/resources.hpp"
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
};

} // namespace aloft
