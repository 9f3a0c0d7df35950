#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/failure.hpp"
#include "core/base/ids.hpp"
#include "core/base/time.hpp"
#include "core/json/json.hpp"

/// What the API answers, and `-o json` prints. daemon/openapi.yaml describes each field.
namespace aloft {

ALOFT_ENUM(cluster_state, provisioning, up, unreachable, degraded, stopping, stopped, terminating, failed)
ALOFT_ENUM(job_state, pending, setting_up, running, succeeded, failed, failed_setup, cancelled)
ALOFT_ENUM(request_state, pending, running, succeeded, failed, cancelled)
ALOFT_ENUM(request_kind, launch, exec, cancel, down, stop, start, autostop)
ALOFT_ENUM(stage, setup, run)

constexpr bool is_over(job_state state) {
  return state != job_state::pending && state != job_state::setting_up && state != job_state::running;
}

constexpr bool is_over(request_state state) {
  return state != request_state::pending && state != request_state::running;
}

namespace api {

struct cluster {
  std::string name;
  cluster_state state = cluster_state::provisioning;
  std::optional<std::string> reason;
  /// When it entered this state.
  timestamp since;
  std::string infra;
  std::string resources;
  int num_nodes = 0;
  std::optional<double> price_usd_per_hour;
  std::optional<std::string> autostop;
  std::string user;
  std::string workspace;
  timestamp launched_at;
  std::optional<std::string> head_address;
  std::optional<std::string> managed_by;
  bool can_stop = false;

  bool operator==(const cluster&) const = default;
};
ALOFT_FIELDS(cluster, name, state, reason, since, infra, resources, num_nodes, price_usd_per_hour, autostop,
             user, workspace, launched_at, head_address, managed_by, can_stop)

struct job {
  job_id id = 0;
  std::optional<std::string> name;
  job_state state = job_state::pending;
  std::optional<std::string> reason;
  std::optional<int> exit_code;
  timestamp submitted_at;
  std::optional<timestamp> started_at;
  std::optional<timestamp> ended_at;
  std::string cluster;
  std::string user;
  std::string resources;
};
ALOFT_FIELDS(job, id, name, state, reason, exit_code, submitted_at, started_at, ended_at, cluster, user,
             resources)

struct request {
  request_id id;
  request_kind kind = request_kind::launch;
  /// The cluster's name.
  std::string target;
  request_state state = request_state::pending;
  /// What it waits for, or why it failed.
  std::optional<std::string> reason;
  std::optional<std::string> hint;
  /// Tells the cluster from others that had or will have its name.
  aloft::cluster_id cluster_id;
  /// The job that it submitted, or those that it cancelled.
  std::vector<job_id> jobs;
  std::vector<std::string> notices;
  std::string user;
  timestamp created_at;
  std::optional<timestamp> ended_at;

  bool operator==(const request&) const = default;
};
ALOFT_FIELDS(request, id, kind, target, state, reason, hint, cluster_id, jobs, notices, user, created_at,
             ended_at)

/// A piece of what one script printed on one node.
struct output {
  aloft::stage stage = stage::run;
  /// The node's rank in that stage, and how many nodes the stage has.
  int rank = 0;
  int ranks = 1;
  /// Where `data` starts in this script's output.
  std::int64_t offset = 0;
  std::string data;
};
ALOFT_FIELDS(output, stage, rank, ranks, offset, data)

/// One line of a log stream: output, or the job as it now stands. The last line has `last` set, so a
/// stream that ends otherwise was cut.
struct log_event {
  std::optional<api::output> output;
  std::optional<api::job> job;
  aloft::cluster_id cluster_id;
  bool last = false;
};
ALOFT_FIELDS(log_event, output, job, cluster_id, last)

struct account_check {
  std::string provider;
  /// On Kubernetes, the context.
  std::optional<std::string> account;
  bool ok = false;
  /// What was found, or what is wrong.
  std::string detail;
  std::optional<std::string> hint;
};
ALOFT_FIELDS(account_check, provider, account, ok, detail, hint)

struct daemon {
  int pid = 0;
  std::string version;
  std::string socket;
  std::string home;
  /// The value of the label `aloft/owner`.
  std::string identity;
  bool held = false;
};
ALOFT_FIELDS(daemon, pid, version, socket, home, identity, held)

/// The body of every reply that is not a success.
struct error {
  ec code = ec::failed;
  std::string message;
  std::optional<std::string> hint;
};
ALOFT_FIELDS(error, code, message, hint)

} // namespace api
} // namespace aloft
