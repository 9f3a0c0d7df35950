#pragma once

#include <string>
#include <vector>

#include "ctl/client.hpp"

namespace aloft::ctl {

struct cluster_selection {
  /// By name, each once.
  std::vector<api::cluster> clusters;
  /// The patterns that found nothing.
  std::vector<std::string> unmatched;
};

bool has_wildcards(std::string_view pattern);

/// `/v1/clusters`, with the parameters that the flags `--all-users` and `--refresh` stand for.
std::string clusters_target(bool all_users, bool refresh);

/// With no patterns, all that `target` lists.
result<cluster_selection> select_clusters(client& daemon, const std::string& target,
                                          const std::vector<std::string>& patterns);

failure no_such_cluster(std::string_view pattern);

} // namespace aloft::ctl
