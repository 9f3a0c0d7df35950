#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/api/accounting.hpp"
#include "core/api/views.hpp"
#include "core/base/concealment.hpp"
#include "core/base/default_workspace.hpp"
#include "core/cluster/instance.hpp"
#include "core/cluster/step.hpp"

/// What is stored. A field may be added with a default; any other change needs a migration.
namespace aloft {

struct user {
  std::uint32_t uid = 0;
  std::string name;
  /// Where they were working when they asked for the thing, which therefore belongs to it.
  std::string workspace = default_workspace;

  bool operator==(const user&) const = default;
};
ALOFT_FIELDS(user, uid, name, workspace)

/// A node only moves forward through these, so a stale report does no harm; but one that was stopped
/// starts again.
ALOFT_ENUM(node_phase,
           requested, // The intent is stored; the provider may or may not have it.
           starting,  // The provider has it.
           running,   // The provider says that it runs.
           ready,     // Its agent has answered.
           stopped,   // It has its disks.
           lost)

struct node_record {
  std::string name;
  aloft::account account;
  create_token token;
  node_phase phase = node_phase::requested;
  /// What it waits for, or how it was lost.
  std::string reason;
  std::string instance_id;
  std::string address;
  std::vector<std::string> devices;
  /// The offer's, kept here because the cluster may move on to another offer.
  std::chrono::seconds settling_time{0};
  /// When the provider first showed it.
  std::optional<timestamp> seen_at;
  /// Until then, a create that went unanswered may still make it.
  std::optional<timestamp> doubt_until;
  /// Or stopped.
  timestamp lost_at;
  /// The attempt whose nodes it has been told of.
  int introduced_in = 0;
  std::string public_address;
  int ssh_port = 0;
  /// The offer's too.
  raw_json access;
  double price_usd_per_hour = 0;
  /// When it last stopped or started again. A listing may lag behind that.
  std::optional<timestamp> switched_at;
  /// It was stopped, and its agent has not answered since. While it is `starting`, it is owed a start.
  bool is_waking = false;
  /// Set before its fallback is first armed, and until that is known to be disarmed.
  bool may_be_armed = false;
  /// Likewise, for a fallback that deletes it.
  bool may_delete_itself = false;
  /// It is lost, and what may be left of it is of no use. One that merely went missing may turn up again.
  bool is_wreck = false;
  std::string ssh_user;

  const std::string& outer_address() const { return public_address.empty() ? address : public_address; }
  node_ref ref() const { return {account, name, instance_id, outer_address(), ssh_port, access, ssh_user}; }
  bool operator==(const node_record&) const = default;
};
ALOFT_FIELDS(node_record, name, account, token, phase, reason, instance_id, address, devices, settling_time,
             seen_at, doubt_until, lost_at, introduced_in, public_address, ssh_port, access,
             price_usd_per_hour, switched_at, is_waking, may_be_armed, may_delete_itself, is_wreck, ssh_user)

/// An account where a cluster may have more than nodes: open ports, ephemeral volumes or a login.
struct foothold {
  aloft::account account;
  /// Until then, a create that went unanswered may still add to them.
  timestamp doubt_until;

  bool operator==(const foothold&) const = default;
};
ALOFT_FIELDS(foothold, account, doubt_until)

struct failed_attempt {
  std::string place;
  failure why;
  /// Its offer's, among the launch's.
  std::optional<size_t> position;
  /// It never reached the provider.
  bool was_over_budget = false;

  bool operator==(const failed_attempt&) const = default;
};
ALOFT_FIELDS(failed_attempt, place, why, position, was_over_budget)

/// An attempt that races the one whose nodes are the cluster's.
struct rival {
  /// Its offer's, among the launch's.
  size_t position = 0;
  int attempt = 0;
  std::vector<node_record> nodes;
  /// Of all of those.
  double gpus = 0;

  bool operator==(const rival&) const = default;
};
ALOFT_FIELDS(rival, position, attempt, nodes, gpus)

struct autostop_rule {
  std::chrono::seconds idle{0};
  bool down = false;
  idle_test wait_for = idle_test::jobs_and_ssh;

  bool operator==(const autostop_rule&) const = default;
};
ALOFT_FIELDS(autostop_rule, idle, down, wait_for)

/// By date in UTC, as in `2026-01-31`.
using daily_usd = std::map<std::string, double>;

/// What a cluster had used at `read_at`, and how that has been growing since.
struct meter {
  double cost_usd = 0;
  /// In which at least one node was there, and not stopped.
  double uptime_seconds = 0;
  timestamp read_at;
  double usd_per_hour = 0;
  bool is_running = false;
  /// The part of `cost_usd` that fell in the month of `read_at`, or in the one before.
  daily_usd usd_by_day;

  bool operator==(const meter&) const = default;
};
ALOFT_FIELDS(meter, cost_usd, uptime_seconds, read_at, usd_per_hour, is_running, usd_by_day)

ALOFT_ENUM(cluster_phase, provisioning, up, failed, stopping, stopped, terminating, gone)

struct cluster_record {
  cluster_id id;
  std::string name;
  user owner;
  timestamp launched_at;

  cluster_phase phase = cluster_phase::provisioning;
  timestamp since;
  /// Why it failed, or why its launch was given up.
  std::optional<failure> error;
  /// From then on it stays with its offer.
  std::optional<timestamp> first_up_at;

  int num_nodes = 1;
  std::vector<writable_path> writable_paths;
  /// It holds these for as long as its record lives.
  std::vector<volume_use> volumes;
  /// What its jobs have mounted. Every step makes sure of these.
  std::vector<bucket_use> buckets;
  /// What later launches asked for, beyond the offer's; and what the provider has opened.
  std::vector<port_range> added_ports;
  std::vector<port_range> open_ports;
  /// The one that is being tried, or that it runs on, and its position among the launch's.
  aloft::offer offer;
  size_t chosen = 0;
  /// Counts the attempts to create nodes. Each has a token, made of `id` and its number.
  int attempt = 0;
  /// The one that `nodes` are waiting for, or that last made them whole.
  int leading_attempt = 0;
  /// How many may be under way at once, and those that are beside the leading one.
  int race = 1;
  std::vector<rival> rivals;
  /// Those of this round through the offers.
  std::vector<failed_attempt> failed_attempts;
  bool retry_until_up = false;
  /// When the next round begins.
  std::optional<timestamp> retry_at;

  /// By rank.
  std::vector<node_record> nodes;
  /// Nodes to delete. Each stays here until the provider confirms that it is gone.
  std::vector<node_record> retiring;
  /// Each stays here until the provider confirms that it has released all of that.
  std::vector<foothold> footholds;
  /// When to stop waiting for these confirmations, after `down --purge`.
  std::optional<timestamp> forget_at;

  std::optional<autostop_rule> autostop;
  /// Kept only under autostop.
  std::optional<timestamp> idle_since;
  /// Why it stops, or goes, unless its user asked for that.
  std::string stop_cause;
  /// It has not been up since it was last stopped, so a start that fails stops it again.
  bool was_stopped = false;
  /// Its launch said that it would be deleted when a month's money is spent.
  bool goes_when_spent = false;

  aloft::meter meter;
  /// How many lines its journal has had.
  std::int64_t journal_lines = 0;

  job_id listed_jobs = 0;
  job_id unlisted_jobs = 0;
  /// The `manager` of the command that founded it.
  std::string manager;
  /// Those of all its jobs. With any, they and its paths are stored encrypted.
  secret_parts secrets_in_paths;

  std::vector<port_range> wanted_ports() const { return merged(offer.ports, added_ports); }
  bool operator==(const cluster_record&) const = default;
};
ALOFT_FIELDS(cluster_record, id, name, owner, launched_at, phase, since, error, first_up_at, num_nodes,
             buckets, writable_paths, offer, chosen, attempt, failed_attempts, retry_until_up, retry_at,
             nodes, retiring, forget_at, listed_jobs, unlisted_jobs, volumes, added_ports, open_ports,
             footholds, leading_attempt, race, rivals, autostop, idle_since, stop_cause, was_stopped, meter,
             journal_lines, manager, goes_when_spent, secrets_in_paths)

/// What a cluster that is gone still counts against budgets.
struct past_spending {
  user owner;
  daily_usd usd_by_day;
};
ALOFT_FIELDS(past_spending, owner, usd_by_day)

/// The GPUs that a job takes on each of its nodes.
struct gpu_demand {
  /// Empty for any.
  std::string model;
  double count = 0;

  bool operator==(const gpu_demand&) const = default;
};
ALOFT_FIELDS(gpu_demand, model, count)

/// What a job holds on one node.
struct placement {
  std::string node;
  /// Positions among the node's GPUs. A job that takes a fraction has one, which others may share.
  std::vector<int> gpus;

  bool operator==(const placement&) const = default;
};
ALOFT_FIELDS(placement, node, gpus)

ALOFT_FIELDS(step_end, exit_code, reason, left_processes, was_interrupted)

struct step_record {
  std::string node;
  std::optional<step_end> end;

  bool operator==(const step_record&) const = default;
};
ALOFT_FIELDS(step_record, node, end)

struct job_record {
  /// Negative for the job that only lays the files of a launch with no script, which is not listed.
  job_id id = 0;
  /// Its place among all of the cluster's submissions.
  std::int64_t order = 0;
  request_id request;
  std::optional<std::string> name;
  user submitter;
  int priority = 0;
  /// Its launch replaces lost nodes, which take no other job before this one has begun to set them up.
  bool prepares_new_nodes = false;
  int num_nodes = 1;
  /// One for each of the task's alternatives, until it starts; then the one that it got.
  std::vector<gpu_demand> demands;

  job_state state = job_state::pending;
  std::optional<std::string> reason;
  std::optional<int> exit_code;
  timestamp submitted_at;
  std::optional<timestamp> started_at;
  std::optional<timestamp> ended_at;
  /// The state that it will end in, once its steps have been stopped.
  std::optional<job_state> verdict;

  /// By the rank that `run` has there.
  std::vector<placement> placements;
  /// By rank; empty until that stage begins.
  std::vector<step_record> setup_steps;
  std::vector<step_record> run_steps;
  std::optional<timestamp> run_began_at;
  /// It was stopped for its `max_runtime`.
  bool overran = false;

  bool operator==(const job_record&) const = default;
};
ALOFT_FIELDS(job_record, id, order, request, name, submitter, priority, prepares_new_nodes, num_nodes,
             demands, state, reason, exit_code, submitted_at, started_at, ended_at, verdict, placements,
             setup_steps, run_steps, run_began_at, overran)

/// What a job runs. It never changes, is stored encrypted, and is deleted when the job ends.
struct job_work {
  std::optional<std::string> setup;
  std::optional<std::string> run;
  /// Envs and secrets.
  std::map<std::string, std::string> variables;
  std::vector<file_set> files;
  /// Whether the files go to all of the cluster's nodes, as a launch's do, or only to the job's.
  bool files_for_all_nodes = false;
  /// From the start of `setup`.
  std::optional<std::chrono::seconds> max_runtime;
  std::vector<bucket_use> buckets;
  secret_parts secrets_in_paths;
};
ALOFT_FIELDS(job_work, setup, run, variables, files, files_for_all_nodes, max_runtime, buckets,
             secrets_in_paths)

struct request_record {
  api::request view;
  std::uint32_t uid = 0;
  /// The unlisted job that a launch waits for.
  std::optional<job_id> awaited_job;

  bool operator==(const request_record&) const = default;
};
ALOFT_FIELDS(request_record, view, uid, awaited_job)

/// Whether a managed job or a pool made the request. A client's id cannot hold a dot.
inline bool is_internal(const request_id& id) {
  return id.text.contains('.');
}

/// Visits the cluster's own nodes, its rivals' and those that are retiring.
template <class Record, class Visit>
void for_each_node(Record& record, Visit visit) {
  for (auto& node : record.nodes)
    visit(node);
  for (auto& other : record.rivals)
    for (auto& node : other.nodes)
      visit(node);
  for (auto& node : record.retiring)
    visit(node);
}

/// Whether any of those has the name.
bool tracks_node(const cluster_record& record, std::string_view name);

create_token token_of(const cluster_id& cluster, int attempt);

struct token_parts {
  cluster_id cluster;
  int attempt = 0;
};
std::optional<token_parts> parse_token(const create_token& token);

} // namespace aloft
