#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/cluster_selection.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"
#include "ctl/ssh_hosts.hpp"
#include "os/ssh_files.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

result<void> install(const ssh_hosts& hosts) {
  if (!os::environment_variable("HOME"))
    return fail(ec::invalid, "cannot tell where ~/.ssh/config is: HOME is not set");
  const auto config = os::expand_home("~/.ssh/config");
  const auto line = os::ssh_include_line(hosts.config_file());
  const auto added = os::prepend_to_ssh_config(config, line);
  if (!added)
    return fail(added.error().code, added.error().message, "put this line at its top yourself: " + line);
  say(fmt::format("{} {} this line: {}", config, *added ? "now starts with" : "already has", line));
  return {};
}

void print_json(const ssh_hosts& hosts, const std::vector<ssh_cluster>& clusters) {
  std::vector<std::string> names;
  for (const auto& cluster : clusters)
    for (int rank = 0; rank < cluster.num_nodes; ++rank)
      names.push_back(ssh_host_name(cluster.name, rank));
  std::string json = R"({"path":)";
  append_json_string(json, hosts.config_file());
  print(fmt::format("{},\"hosts\":{}}}\n", json, to_json(names)));
}

outcome ssh_config(const arguments& given) {
  const bool is_about_file = given.has("path") || given.has("install");
  if (is_about_file && !given.words.empty())
    return usage_error("--path and --install take no names", "the file has the entries of all your clusters");
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(hosts, ssh_hosts::locate(daemon.address()));
  const auto target = clusters_target(false, false);
  ALOFT_LET(mended, hosts.mend([&] { return daemon.call({"GET", target}); }));
  ALOFT_TRY(mended.outcome);
  ALOFT_TRY(hosts.prepare());
  if (given.has("install"))
    ALOFT_TRY(install(hosts));

  auto clusters = ssh_clusters_in(mended.listing);
  cluster_selection named;
  if (!given.words.empty()) {
    ALOFT_LET(selection, select_clusters(daemon, target, given.words));
    if (!selection.unmatched.empty())
      return fail(no_such_cluster(selection.unmatched.front()));
    named = std::move(selection);
    clusters.clear();
    for (const auto& cluster : named.clusters)
      clusters.push_back({cluster.name, cluster.num_nodes});
  }

  if (given.wants_json())
    print_json(hosts, clusters);
  else if (given.has("path"))
    print(hosts.config_file() + '\n');
  else if (!is_about_file && clusters.empty())
    say("no clusters; `aloftctl launch` creates one");
  else if (!is_about_file)
    for (const auto& cluster : clusters)
      print(hosts.entries_of(cluster));
  return done;
}

constexpr option options[] = {
    {"install", 0, "", "Have ~/.ssh/config include the entries, now and from now on"},
    {"path", 0, "", "Print only the path of the file that has them, for ssh -F"},
    flags::output,
};

constexpr command ssh_config_table[] = {
    {"ssh-config", "[CLUSTER...]", 0, many, ssh_config,
     "Show the SSH config entries for ssh, scp and editors",
     "A cluster's head is the host CLUSTER, and its other nodes are CLUSTER-worker1 and so on.\n"
     "The node needs an sshd. After --install, a cluster hides any real host of the same name.",
     options, false, "ssh-config --install\nssh-config dev\nssh-config --path"},
};

} // namespace

std::span<const command> ssh_config_commands() {
  return ssh_config_table;
}

} // namespace aloft::ctl
