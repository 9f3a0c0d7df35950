#pragma once

#include "actors/control_plane.hpp"
#include "core/cluster/budgets.hpp"
#include "daemon/adapters.hpp"
#include "daemon/attempt_planner.hpp"
#include "daemon/bulletin.hpp"
#include "daemon/catalog_service.hpp"
#include "daemon/identity.hpp"
#include "daemon/log_census.hpp"
#include "daemon/request_limiter.hpp"
#include "daemon/tcp_listener.hpp"
#include "daemon/tokens.hpp"
#include "storage/state_directory.hpp"

namespace aloft::daemon {

struct bucket_service;

/// The daemon's parts, wired together. It lives until the process ends, and is used on the I/O thread.
struct services {
  /// `socket` is the path that clients are told.
  services(os::home where, std::string socket, const config_ptr& configured, storage::state_directory opened);

  /// Starts the actors, and the listener on TCP.
  result<void> start();

  /// Puts a question to the actors, and fails with `unavailable` if they take too long.
  template <class Answer>
  awaitable<result<Answer>> ask(std::function<void(actors::callback<Answer>)> question,
                                duration patience = 45s);

  /// Whether the actors answer, and their writes reach the disk.
  awaitable<result<void>> check_health();

  /// Returns once records that are no actor's are on disk.
  awaitable<result<void>> store(storage::batch changes);

  /// Looks at config.yaml again, and yields what is then in force.
  awaitable<config_ptr> current_config();

  /// That config under a client's layers, for the workspace that they choose, into which `by` is moved.
  awaitable<result<config>> config_for(caller& by, std::vector<source_file> client_files);

  os::home home;
  std::string socket_path;
  /// As they were at the start.
  daemon_settings settings;
  storage::state_directory state;
  bool held;
  /// What the process will exit with.
  int exit_code = 0;

  io::event_loop loop;
  bulletin changes;
  budget_ledger budgets;
  config_keeper rules;
  io::condition rules_changed;
  identities users{loop, rules};
  token_desk tokens{state.records().secrets()};
  tcp_listener listener;
  request_limiter request_rates;
  /// By route and outcome.
  std::map<std::pair<std::string, std::string_view>, std::uint64_t> calls_served;
  std::uint64_t audit_serial = 0;
  io::semaphore backups{1};
  storage::upload_store uploads;
  storage::log_store logs;
  log_census log_usage{*this};
  catalog_service catalogs;
  provider_pool providers;
  link::node_links links;
  link_calls nodes;
  attempt_planner attempts{*this};
  std::shared_ptr<bucket_service> buckets;
  actors::environment world;
  std::shared_ptr<caf::actor_system> actor_system;
  std::unique_ptr<actors::control_plane> control;
};

/// Moves `by` into the workspace that `settings` are for, if it exists and admits them.
result<void> enter_workspace(caller& by, const config& settings, const team_settings& team);

template <class Answer>
awaitable<result<Answer>> services::ask(std::function<void(actors::callback<Answer>)> question,
                                        duration patience) {
  struct slot {
    std::optional<Answer> answer;
    io::condition filled;
  };
  const auto shared = std::make_shared<slot>();
  // The callback holds the slot weakly, so that the slot is only ever destroyed on this thread.
  question([this, weak = std::weak_ptr{shared}](Answer answer) {
    loop.post([weak, answer = std::move(answer)]() mutable {
      if (const auto waiting = weak.lock()) {
        waiting->answer = std::move(answer);
        waiting->filled.notify_all();
      }
    });
  });
  co_await shared->filled.wait(patience);
  if (!shared->answer)
    co_return fail(ec::unavailable, "the daemon did not get to this request in time",
                   "try again; its log may say why");
  co_return result<Answer>{std::in_place, std::move(*shared->answer)};
}

} // namespace aloft::daemon
