#pragma once

#include <map>
#include <memory>
#include <set>

#include "core/cluster/record.hpp"

namespace aloft {

/// A call that is made until it succeeds.
struct retried_call {
  bool in_flight = false;
  timestamp began_at;
  int failures = 0;
  timestamp not_before;

  void failed(timestamp now, duration first_pause, duration longest_pause) {
    in_flight = false;
    not_before = now + backoff(++failures, first_pause, longest_pause);
  }
};

struct create_progress {
  retried_call call;
  std::vector<port_range> ports_being_opened;
};

struct fallback_progress {
  retried_call call;
  /// What the call under way, or the last one, asks for; and whether the node has confirmed that.
  std::optional<fallback> asked;
  bool is_confirmed = false;
  /// The call under way is older than the setting, or than the node's last boot.
  bool is_stale = false;
  std::string error;

  void forget() { *this = {.call = {.in_flight = call.in_flight}, .is_stale = true}; }
};

struct node_progress {
  retried_call attach;
  retried_call terminate;
  /// A stop or a start, so that the two never cross.
  retried_call power;
  std::string power_error;
  std::optional<timestamp> waking_since;
  /// Until then, a start may still take effect.
  timestamp may_wake_until;
  fallback_progress fallback;
  /// Since when the daemon has been trying to start its agent.
  std::optional<timestamp> attaching_since;
  /// Since when it has been in a queue, or the provider has had no room for it.
  std::optional<timestamp> queued_since;
  aloft::placing placing = placing::unknown;
  /// Why its link, or its deletion, last failed; empty once that works.
  std::string link_error;
  std::string terminate_error;
  timestamp link_failing_since;
  timestamp link_failed_at;
  /// How much of that time the daemon was trying, and could reach the provider.
  duration silence{0};
};

struct foothold_progress {
  retried_call release;
  std::string error;
};

struct step_progress {
  retried_call run;
  retried_call cancel;
  bool cancelled = false;
  std::optional<timestamp> started_at;
};

/// What is under way. It is not stored: after a restart it is empty, so every call still owed is made again.
struct cluster_progress {
  /// When the cluster was loaded from its record; nothing if it was just founded.
  std::optional<timestamp> resumed_at;
  /// When to ask again for a node that a listing lacked too early to prove anything.
  std::optional<timestamp> list_again_at;
  /// For the attempts that are under way.
  std::map<int, create_progress> creates;
  /// The tokens of creates that have not been answered, and those that were asked to give up.
  std::set<create_token> creating;
  std::set<create_token> withdrawn;
  std::set<account> subscribed;
  std::string provider_error;
  /// The nodes that have a terminal or a tunnel open.
  std::set<std::string> nodes_in_session;
  /// The status that the journal last took note of.
  std::string noted_status;
  std::map<std::string, node_progress> nodes;
  std::map<account, foothold_progress> footholds;
  std::map<step_id, step_progress> steps;
};

struct job {
  job_record record;
  std::shared_ptr<const job_work> work;
};

/// Pending jobs that only wait behind others, and are stored so. They are kept out of the way, or each event
/// of a cluster would cost as much as its queue is long.
struct job_backlog {
  /// By priority, negated, and then by submission.
  using line = std::map<std::pair<int, std::int64_t>, job>;
  line wanting_gpus;
  line others;
  /// How many nodes worked when they were judged to fit.
  size_t working_nodes = 0;

  size_t size() const { return wanting_gpus.size() + others.size(); }
};

/// All that a cluster's actor knows.
struct cluster {
  cluster_record record;
  /// Those that are not over, but for the backlog, and those that have ended but are not yet stored so.
  std::map<job_id, job> jobs;
  std::map<request_id, request_record> requests;
  std::optional<registry_login> login;
  /// The launch's, best first, until one of them has come up. They never change, and are stored once.
  std::shared_ptr<const std::vector<offer>> offers;
  /// The lines that are not yet stored.
  std::vector<api::journal_line> journal;
  cluster_progress progress;
  job_backlog backlog;
};

} // namespace aloft
