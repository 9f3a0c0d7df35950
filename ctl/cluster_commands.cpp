#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/cluster_selection.hpp"
#include "ctl/console.hpp"
#include "ctl/requests.hpp"
#include "ctl/ssh_hosts.hpp"

namespace aloft::ctl {
namespace {

using namespace flags;

/// One request for each cluster that the words or `--all` select.
struct batch_order {
  api::submission each;
  /// As in `delete 2 clusters`.
  std::string action;
  default_answer assumed = default_answer::no;
  /// Which clusters `--all` and wildcards take; a name takes its cluster in any case.
  bool (*suits)(const api::cluster&) = nullptr;
};

outcome submit_for_each(const arguments& given, batch_order order) {
  const auto command = name_of(order.each.kind);
  if (given.words.empty() && !given.has("all") && !given.has("all-users"))
    return usage_error(fmt::format("{} needs the names of clusters, or --all", command),
                       "`aloftctl status` lists your clusters");
  if (!given.words.empty() && given.has("all"))
    return usage_error("name clusters or pass --all, but not both");
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(selection, select_clusters(daemon, clusters_target(given.has("all-users"), false), given.words));
  for (const auto& pattern : selection.unmatched)
    report(no_such_cluster(pattern));
  auto code = selection.unmatched.empty() ? done : failed;

  std::vector<std::string> names;
  for (const auto& cluster : selection.clusters) {
    const bool is_named = std::ranges::count(given.words, cluster.name) > 0;
    // It would lose its work, and be launched again.
    if (cluster.managed_by && !is_named)
      notice(
          "the clusters of managed jobs and pools are left alone; `aloftctl jobs cancel` and `aloftctl jobs "
          "pool down` end those");
    else if (is_named || order.suits == nullptr || order.suits(cluster))
      names.push_back(cluster.name);
  }
  if (names.empty() && code == done)
    say(selection.clusters.empty() ? "no clusters" : "no cluster needs that");
  if (!names.empty() && !given.has("yes") && !order.action.empty())
    ALOFT_TRY(
        confirm(fmt::format("{} {} ({})", order.action, counted(names.size(), "cluster"), some_of(names)),
                order.assumed));

  std::vector<api::request> stored;
  std::vector<std::string> accepted;
  for (const auto& name : names) {
    order.each.cluster = name;
    auto request = submit(daemon, order.each);
    if (request) {
      stored.push_back(std::move(*request));
      accepted.push_back(name);
      continue;
    }
    report(request.error());
    code = failed;
    // Patience with the daemon has run out, and would run out again for every other name.
    if (may_work_again(request.error()))
      return failed;
  }
  if (const auto hosts = ssh_hosts::locate(daemon.address()); hosts && order.each.kind == request_kind::down)
    hosts->remove(accepted);
  return conclude(given, daemon, std::move(stored), code);
}

/// What the flags ask for; a failure is a mistake of usage.
result<api::autostop> autostop_of(const arguments& given, std::string_view minutes_flag) {
  api::autostop wanted{.down = given.has("down")};
  if (const auto text = given.value(minutes_flag)) {
    const auto minutes = parse_number<int>(*text);
    if (!minutes)
      return fail(ec::invalid,
                  fmt::format("--{} takes a whole number of minutes, not {}", minutes_flag, quote(*text)));
    wanted.idle_minutes = *minutes;
  }
  if (const auto text = given.value("wait-for")) {
    const auto test = enumerator_named<idle_test>(to_lower(*text));
    if (!test)
      return fail(ec::invalid, "--wait-for takes jobs_and_ssh, jobs or none, not " + quote(*text));
    wanted.wait_for = *test;
  }
  return wanted;
}

bool is_not_at_rest(const api::cluster& cluster) {
  return cluster.state != cluster_state::stopped && cluster.state != cluster_state::stopping &&
         cluster.state != cluster_state::terminating;
}

outcome down(const arguments& given) {
  return submit_for_each(given, {{.kind = request_kind::down, .purge = given.has("purge")}, "delete"});
}

outcome stop(const arguments& given) {
  return submit_for_each(given, {{.kind = request_kind::stop}, "stop"});
}

outcome start(const arguments& given) {
  constexpr auto minutes_flag = "idle-minutes-to-autostop";
  batch_order order{{.kind = request_kind::start, .retry_until_up = given.has("retry-until-up")},
                    "start",
                    default_answer::yes,
                    [](const api::cluster& cluster) { return cluster.state == cluster_state::stopped; }};
  if (given.has(minutes_flag)) {
    const auto wanted = autostop_of(given, minutes_flag);
    if (!wanted)
      return usage_error(wanted.error().message);
    order.each.autostop = *wanted;
  } else if (given.has("down") || given.has("wait-for")) {
    return usage_error("--down and --wait-for need -i", "for example: aloftctl start -i 30 --down train");
  }
  return submit_for_each(given, std::move(order));
}

outcome autostop(const arguments& given) {
  if (given.has("cancel") && (given.has("idle-minutes") || given.has("down") || given.has("wait-for")))
    return usage_error("--cancel excludes -i, --down and --wait-for");
  auto wanted = autostop_of(given, "idle-minutes");
  if (!wanted)
    return usage_error(wanted.error().message);
  if (given.has("cancel"))
    wanted->idle_minutes = -1;
  // Only autodown destroys anything.
  const bool deletes = wanted->down && wanted->idle_minutes >= 0;
  return submit_for_each(
      given,
      {{.kind = request_kind::autostop, .autostop = *wanted},
       deletes ? fmt::format("delete, after {},", counted(std::max(wanted->idle_minutes, 1), "idle minute"))
               : "",
       default_answer::yes,
       is_not_at_rest});
}

constexpr option all_clusters{"all", 'a', "", "All of your clusters"};
constexpr option everybodys{"all-users", 'u', "",
                            "Include other users' (for admins); with no name, everybody's"};
constexpr option autodown{"down", 0, "", "Delete the idle cluster instead of stopping it"};
constexpr option graceful{"graceful"};
constexpr option graceful_timeout{"graceful-timeout", 0, "SECONDS"};

constexpr option down_options[] = {
    all_clusters, everybodys, {"purge", 'p', "", "Forget the cluster even if its nodes cannot be deleted"},
    yes,          async,      output,
    lacks_config, graceful,   graceful_timeout,
};

constexpr option stop_options[] = {all_clusters, everybodys,   yes,      async,
                                   output,       lacks_config, graceful, graceful_timeout};

constexpr option start_options[] = {
    all_clusters,
    everybodys,
    {"idle-minutes-to-autostop", 'i', "MINUTES", "Stop it again when it has been idle for this long"},
    autodown,
    wait_for,
    retry_until_up,
    {"force", 'f', "", "Changes nothing, as a cluster that is up needs no start"},
    yes,
    async,
    output,
    lacks_config,
};

constexpr option autostop_options[] = {
    all_clusters, everybodys, {"idle-minutes", 'i', "MINUTES", "How long it may be idle (5)"},
    autodown,     wait_for,   {"cancel", 0, "", "Remove the autostop"},
    yes,          async,      output,
    lacks_config,
};

constexpr command cluster_table[] = {
    {"stop", "CLUSTER...", 0, many, stop, "Stop clusters, and keep their disks",
     "Names may have the wildcards * and ?. Jobs are cancelled. Disks go on billing until `down`.",
     stop_options, false, "stop dev\nstop -y --all"},
    {"start", "CLUSTER...", 0, many, start, "Start stopped clusters again",
     "A cluster starts where it is, on its own disks, or stays stopped. Setup does not run again.",
     start_options, false, "start dev\nstart -y -r -i 60 dev"},
    {"down", "CLUSTER...", 0, many, down, "Delete clusters",
     "Names may have the wildcards * and ?. Jobs are cancelled; their logs are kept.", down_options, false,
     "down train\ndown -y 'sweep-*'"},
    {"autostop", "CLUSTER...", 0, many, autostop, "Stop or delete clusters once they are idle",
     "A cluster is idle while it has no unfinished job, terminal or tunnelled connection. This restarts the "
     "clock.",
     autostop_options, false, "autostop -i 30 dev\nautostop -y -i 10 --down train\nautostop --cancel dev"},
};

} // namespace

std::span<const command> cluster_commands() {
  return cluster_table;
}

} // namespace aloft::ctl
