#include "ctl/cluster_selection.hpp"

#include <algorithm>
#include <fnmatch.h>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"

namespace aloft::ctl {

bool has_wildcards(std::string_view pattern) {
  return pattern.find_first_of("*?[") != std::string_view::npos;
}

std::string clusters_target(bool for_all_users, bool refresh) {
  return fmt::format("/v1/clusters?all_users={}{}", for_all_users, refresh ? "&refresh=true" : "");
}

result<cluster_selection> select_clusters(client& daemon, const std::string& target,
                                          const std::vector<std::string>& patterns) {
  if (patterns.empty()) {
    ALOFT_LET(all, daemon.get<std::vector<api::cluster>>(target));
    return cluster_selection{std::move(all)};
  }

  // Servers limit the length of a request's head.
  constexpr size_t longest_query_bytes = 4096;
  std::map<std::string, api::cluster> found;
  for (auto pattern = patterns.begin(); pattern != patterns.end();) {
    std::string query;
    while (pattern != patterns.end() && query.size() < longest_query_bytes)
      query += "&name=" + percent_encode(*pattern++);
    ALOFT_LET(some, daemon.get<std::vector<api::cluster>>(target + query));
    for (const auto& cluster : some)
      found.emplace(cluster.name, cluster);
  }

  // An empty or odd pattern must never select more than it says, since `down` acts on the result.
  cluster_selection selection;
  std::vector<bool> used(patterns.size());
  for (auto& [name, cluster] : found) {
    bool wanted = false;
    for (size_t i = 0; i < patterns.size(); ++i)
      if (::fnmatch(patterns[i].c_str(), name.c_str(), 0) == 0)
        used[i] = wanted = true;
    if (wanted)
      selection.clusters.push_back(std::move(cluster));
  }
  for (size_t i = 0; i < patterns.size(); ++i)
    if (!used[i])
      selection.unmatched.push_back(patterns[i]);
  return selection;
}

failure no_such_cluster(std::string_view pattern) {
  return {ec::not_found,
          fmt::format("no cluster {} {}", has_wildcards(pattern) ? "matches" : "is named", quote(pattern)),
          "`aloftctl status` lists your clusters"};
}

} // namespace aloft::ctl
