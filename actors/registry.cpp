#include <deque>
#include <fnmatch.h>

#include <fmt/core.h>

#include "actors/log.hpp"
#include "actors/protocols.hpp"
#include "actors/volume_desk.hpp"
#include "core/base/text.hpp"
#include "core/cluster/admission.hpp"
#include "core/cluster/ceilings.hpp"
#include "core/cluster/views.hpp"
#include "core/volume/holds.hpp"

namespace aloft::actors {
namespace {

constexpr size_t most_admissions = 4096;
/// Between two looks at the mailbox.
constexpr size_t clusters_loaded_at_once = 32;
/// An actor that dies this often, with less than the given time between deaths, is set aside.
constexpr int most_deaths = 3;
constexpr duration deaths_are_forgotten = 1h;

bool is_glob(const std::string& name) {
  return name.find_first_of("*?[") != std::string::npos;
}

struct registry_shell {
  static inline const char* name = "registry";

  struct entry {
    cluster_id id;
    /// Null until the cluster is first stored.
    summary_ptr summary;
    /// Null until it is loaded, while the daemon is held, and between a death and the restart.
    cluster_actor actor;
    /// Held from the moment of admission, which is before the summary shows them.
    std::vector<volume_use> volumes;
    int deaths = 0;
    timestamp died_at;
    /// Until it has been restarted.
    std::string cause_of_death;
    /// How many terminals and tunnels each node has. They outlive the actor.
    std::map<std::string, int> sessions;

    std::set<std::string> nodes_in_session() const {
      std::set<std::string> nodes;
      for (const auto& [node, count] : sessions)
        nodes.insert(node);
      return nodes;
    }
  };

  /// A command whose request is not yet stored, and all who wait for that.
  struct admission {
    std::shared_ptr<const command> order;
    std::vector<callback<result<api::request>>> answers;
  };

  registry_actor::pointer self = nullptr;
  const environment* world = nullptr;
  store_actor store;
  manager_actor manager;
  bool held = false;
  std::map<std::string, entry> clusters;
  std::map<caf::actor_addr, std::string> names;
  std::map<account, provider_actor> providers;
  std::map<request_id, admission> admissions;
  std::map<request_id, request_record> open;
  std::optional<volume_desk> volumes;
  /// The names of the clusters of which only the summary is known.
  std::deque<std::string> unloaded;

  // Admission

  result<std::optional<request_record>> find_request(const request_id& id) const {
    if (const auto found = open.find(id); found != open.end())
      return found->second;
    if (admissions.contains(id))
      return std::nullopt;
    return world->records.find_request(id);
  }

  static result<api::request> answer_to(const command& order, const request_record& request) {
    if (request.uid != order.by.who.uid || request.view.kind != order.kind() ||
        request.view.target != order.cluster_name)
      return fail(ec::conflict, fmt::format("the id {} is that of another request", quote(order.id.text)),
                  "choose a new, random id");
    return request.view;
  }

  void submit(messages::submit& next) {
    const auto& order = *next.what;
    if (const auto waiting = admissions.find(order.id); waiting != admissions.end()) {
      waiting->second.answers.emplace_back([resent = next.what, first = waiting->second.order,
                                            answer = next.answer](result<api::request> outcome) {
        answer(outcome ? answer_to(*resent, {*outcome, first->by.who.uid}) : outcome);
      });
    } else if (admissions.size() >= most_admissions) {
      next.answer(fail(ec::unavailable, "too many requests are waiting to be stored", "try again shortly"));
    } else {
      admissions[order.id] = {next.what, {std::move(next.answer)}};
      dispatch(order.id);
    }
  }

  void dispatch(const request_id& id) {
    const auto order = admissions.at(id).order;
    if (const auto known = world->records.find_request(id); !known || *known)
      return settle(id, known ? answer_to(*order, **known) : fail(known.error()));
    if (held)
      return settle(id, fail(daemon_is_held()));
    if (const auto found = clusters.find(order->cluster_name); found == clusters.end())
      found_new_cluster(*order);
    else if (found->second.actor)
      self->send(found->second.actor, messages::order{order});
  }

  std::vector<request_id> admissions_to(const std::string& cluster_name) const {
    std::vector<request_id> ids;
    for (const auto& [id, waiting] : admissions)
      if (waiting.order->cluster_name == cluster_name)
        ids.push_back(id);
    return ids;
  }

  /// For the commands that a cluster's actor took with it.
  void dispatch_again(const std::string& cluster_name) {
    for (const auto& id : admissions_to(cluster_name))
      dispatch(id);
  }

  void found_new_cluster(const command& order) {
    auto state = found_cluster(order, world->new_cluster_id(), world->now());
    if (state && !state->record.volumes.empty())
      if (const auto free =
              check_holds(std::get<launch_command>(order.action), order.by, volumes->table(), holds());
          !free)
        state = fail(free.error());
    if (state && clusters.size() >= world->max_clusters)
      state =
          fail(ec::too_large, fmt::format("the daemon has {} clusters, which is its limit", clusters.size()),
               "take some down, or raise daemon.max_clusters");
    if (!state)
      return settle(order.id, fail(state.error()));
    if (const auto claimed = claim_first_share(*state, *world->policy.budgets, world->now()); !claimed)
      return settle(order.id, fail(claimed.error()));
    clusters[order.cluster_name] = {.id = state->record.id, .volumes = state->record.volumes};
    spawn(std::move(*state), {});
  }

  void settle(const request_id& id, const result<api::request>& outcome) {
    const auto waiting = admissions.extract(id);
    if (!waiting)
      return;
    const auto& order = *waiting.mapped().order;
    log(severity::info, order.cluster_name, id.text,
        fmt::format("{} by {}: {}", name_of(order.kind()), order.by.who.name,
                    outcome ? "accepted" : "refused (" + outcome.error().message + ")"));
    for (const auto& answer : waiting.mapped().answers)
      answer(outcome);
  }

  std::vector<volume_hold> holds() const {
    std::vector<volume_hold> all;
    for (const auto& [cluster_name, one] : clusters)
      for (const auto& use : one.volumes)
        if (!use.is_ephemeral())
          all.push_back({cluster_name, use.name});
    return all;
  }

  void change_volume(messages::change_volume& order) {
    if (held)
      order.answer(fail(daemon_is_held()));
    else
      volumes->take(order.what, holds(), std::move(order.answer));
  }

  void count_session(const messages::session& news) {
    const auto found = clusters.find(news.cluster_name);
    if (found == clusters.end())
      return;
    auto& one = found->second;
    // It is below zero for a node of an earlier cluster of that name.
    if ((one.sessions[news.node] += news.change) <= 0)
      one.sessions.erase(news.node);
    if (one.actor)
      self->send(one.actor, messages::news{events::sessions{one.nodes_in_session()}});
  }

  // Summaries

  void note(const request_record& request) {
    if (is_over(request.view.state))
      open.erase(request.view.id);
    else
      open[request.view.id] = request;
  }

  void publish(const messages::published& update) {
    const auto& cluster_name = update.summary->view.name;
    if (update.is_gone) {
      names.erase(clusters.at(cluster_name).actor.address());
      clusters.erase(cluster_name);
      world->policy.budgets->forget(update.summary->id, world->now());
    } else {
      clusters.at(cluster_name).summary = update.summary;
    }
    for (const auto& request : update.requests) {
      note(request);
      settle(request.view.id, request.view);
    }
    if (update.is_gone)
      dispatch_again(cluster_name);
    announce(update.summary, update.is_gone);
  }

  void announce(const summary_ptr& summary, bool is_gone) {
    if (summary->view.managed_by)
      self->send(manager, messages::cluster_changed{summary, is_gone});
    world->changed(summary->id);
  }

  std::vector<const entry*> select(const cluster_filter& filter) const {
    std::vector<const entry*> chosen;
    const auto offer = [&](const entry& one, bool by_name) {
      if (one.summary && filter.by.selects(one.summary->owner, by_name || filter.all_users))
        chosen.push_back(&one);
    };
    if (filter.names.size() == 1 && !is_glob(filter.names.front())) {
      if (const auto found = clusters.find(filter.names.front()); found != clusters.end())
        offer(found->second, true);
      return chosen;
    }
    for (const auto& [cluster_name, one] : clusters) {
      const auto matches = [&](const std::string& glob) {
        return ::fnmatch(glob.c_str(), cluster_name.c_str(), 0) == 0;
      };
      if (filter.names.empty() || std::ranges::any_of(filter.names, matches))
        offer(one, std::ranges::find(filter.names, cluster_name) != filter.names.end());
    }
    return chosen;
  }

  // Supervision

  void spawn(cluster state, cluster stored) {
    auto& one = clusters.at(state.record.name);
    const auto cluster_name = state.record.name;
    one.actor = spawn_cluster(self->system(), *world,
                              {std::move(state), std::move(stored), store, registry_actor{self}});
    names[one.actor.address()] = cluster_name;
    self->monitor(one.actor);
  }

  /// The one way in for a stored cluster: when the daemon starts, when it is resumed, and after a death.
  void adopt(cluster stored) {
    auto& one = clusters[stored.record.name];
    one.id = stored.record.id;
    one.volumes = stored.record.volumes;
    one.summary = summarize(stored);
    for (const auto& [id, request] : stored.requests)
      note(request);
    if (held)
      return;
    auto state = stored;
    resume(state, world->now());
    state.progress.nodes_in_session = one.nodes_in_session();
    if (const auto cause = std::exchange(one.cause_of_death, {}); !cause.empty() && one.deaths >= most_deaths)
      set_aside(state, cause, world->now());
    spawn(std::move(state), std::move(stored));
  }

  void enter(cluster_record record) {
    if (!clusters.contains(record.name))
      unloaded.push_back(record.name);
    auto& one = clusters[record.name] = {.id = record.id, .volumes = record.volumes};
    one.summary = summarize({std::move(record)});
  }

  void load_more() {
    for (size_t count = 0; count < clusters_loaded_at_once && !unloaded.empty();
         ++count, unloaded.pop_front()) {
      const auto id = clusters.at(unloaded.front()).id;
      auto stored = world->records.load_cluster(id);
      if (!stored)
        log_damaged_cluster(id, stored.error());
      take_up(unloaded.front(), std::move(stored).value_or(std::nullopt));
    }
    if (!unloaded.empty())
      self->send(self, messages::load_more{});
  }

  void reload(const std::string& cluster_name) {
    const auto id = clusters.at(cluster_name).id;
    auto stored = world->records.load_cluster(id);
    if (!stored) {
      log(severity::error, cluster_name, "", stored.error().message);
      self->delayed_send(self, 10s, messages::reload{cluster_name});
      return;
    }
    std::erase_if(open, [&](const auto& request) { return request.second.view.cluster_id == id; });
    take_up(cluster_name, std::move(*stored));
  }

  void take_up(const std::string& cluster_name, std::optional<cluster> stored) {
    const auto id = clusters.at(cluster_name).id;
    const auto last_summary = clusters.at(cluster_name).summary;
    if (stored) {
      adopt(std::move(*stored));
      announce(clusters.at(cluster_name).summary, false);
    } else {
      clusters.erase(cluster_name);
      world->policy.budgets->forget(id, world->now());
      if (last_summary)
        announce(last_summary, true);
    }
    dispatch_again(cluster_name);
  }

  void cluster_died(const std::string& cluster_name, const caf::error& reason) {
    auto& one = clusters.at(cluster_name);
    one.actor = nullptr;
    if (reason != caf::exit_reason::user_shutdown) {
      one.deaths = world->now() - one.died_at > deaths_are_forgotten ? 1 : one.deaths + 1;
      one.died_at = world->now();
      one.cause_of_death = cause_of(reason);
      log(severity::error, cluster_name, "",
          "its actor died, and restarts from its record: " + one.cause_of_death);
      // Not even its first write was made, so starting over would only repeat the death.
      if (!one.summary)
        refuse_admissions_to(cluster_name, one.cause_of_death);
    }
    const auto pause = one.deaths > most_deaths ? backoff(one.deaths - most_deaths, 1s, 60s) : duration{0};
    // An empty commit is answered once the dead actor's last one has landed.
    self->delayed_send(store, pause, messages::commit{{}, [me = registry_actor{self}, cluster_name] {
                                                        caf::anon_send(me, messages::reload{cluster_name});
                                                      }});
  }

  void refuse_admissions_to(const std::string& cluster_name, const std::string& cause) {
    for (const auto& id : admissions_to(cluster_name))
      settle(id, fail(ec::outcome_unknown, "an internal error: " + cause,
                      "`aloftctl status` shows whether the cluster exists"));
  }

  void on_down(const caf::down_msg& down) {
    if (const auto cluster = names.extract(down.source))
      return cluster_died(cluster.mapped(), down.reason);
    if (down.source == store.address())
      throw std::runtime_error{"the store died: " + cause_of(down.reason)};
    if (down.source == manager.address())
      throw std::runtime_error{"the manager of jobs died: " + cause_of(down.reason)};
    const auto provider =
        std::ranges::find(providers, down.source, [](const auto& one) { return one.second.address(); });
    if (provider == providers.end())
      return;
    log(severity::error, "", "",
        fmt::format("the actor of {} died: {}", to_string(provider->first), cause_of(down.reason)));
    world->providers.stop_watching(provider->first);
    providers.erase(provider);
    // Their calls and subscriptions died with it. From their records, they make them again.
    for (const auto& [cluster_name, one] : clusters)
      if (one.actor)
        self->send_exit(one.actor, caf::exit_reason::user_shutdown);
  }

  void route(messages::provider_call& call) {
    auto& provider = providers[call.what.account];
    if (!provider) {
      provider = spawn_provider(self->system(), *world, call.what.account);
      self->monitor(provider);
    }
    self->send(provider, std::move(call));
  }

  void wake(const messages::wake_cluster& timer) {
    if (const auto found = clusters.find(timer.name); found != clusters.end() && found->second.actor)
      self->send(found->second.actor, messages::tick{timer.due});
  }

  void release() {
    if (!std::exchange(held, false))
      return;
    volumes->start();
    self->send(manager, messages::resume{});
    unloaded.clear();
    for (const auto& [cluster_name, one] : clusters)
      unloaded.push_back(cluster_name);
    load_more();
  }

  void start_manager(managed::stored_board board) {
    std::vector<summary_ptr> managed;
    for (const auto& [cluster_name, one] : clusters)
      if (one.summary->view.managed_by)
        managed.push_back(one.summary);
    manager = spawn_manager(self->system(), *world,
                            {std::move(board), std::move(managed), held, store, registry_actor{self}});
    self->monitor(manager);
  }

  /// However the registry ends, the other actors end with it.
  void end_all() {
    for (const auto& [cluster_name, one] : clusters)
      if (one.actor)
        caf::anon_send_exit(one.actor, caf::exit_reason::user_shutdown);
    for (const auto& [where, provider] : providers)
      caf::anon_send_exit(provider, caf::exit_reason::user_shutdown);
    caf::anon_send_exit(manager, caf::exit_reason::user_shutdown);
    caf::anon_send_exit(store, caf::exit_reason::user_shutdown);
  }
};

registry_actor::behavior_type registry_behavior(registry_actor::stateful_pointer<registry_shell> self,
                                                const environment* world,
                                                const std::shared_ptr<stored_state>& stored, bool held) {
  auto& shell = self->state;
  shell.self = self;
  shell.world = world;
  shell.held = held;
  shell.store = spawn_store(self->system(), *world, stored->last_event);
  self->monitor(shell.store);
  self->set_down_handler([&shell](const caf::down_msg& down) { shell.on_down(down); });
  self->set_exit_handler([&shell](const caf::exit_msg& exit) {
    shell.end_all();
    shell.self->quit(exit.reason);
  });
  self->set_exception_handler([&shell](std::exception_ptr& thrown) {
    auto reason = end_with(thrown);
    shell.end_all();
    shell.world->broken(cause_of(reason));
    return reason;
  });
  for (auto& one : std::exchange(stored->clusters, {}))
    shell.enter(std::move(one));
  shell.start_manager(std::move(stored->board));
  shell.volumes.emplace(self, shell.store, *world, std::exchange(stored->volumes, {}));
  if (!held)
    shell.volumes->start();
  shell.load_more();
  return {
      [&shell](messages::submit& next) { shell.submit(next); },
      [&shell](const messages::find_request& query) { query.answer(shell.find_request(query.id)); },
      [&shell](const messages::open_requests& query) {
        std::vector<request_record> requests;
        for (const auto& [id, request] : shell.open)
          if (!is_internal(id))
            requests.push_back(request);
        query.answer(std::move(requests));
      },
      [&shell](const messages::find_clusters& query) {
        std::vector<summary_ptr> summaries;
        for (const auto* one : shell.select(query.filter))
          summaries.push_back(one->summary);
        query.answer(std::move(summaries));
      },
      [&shell](const messages::refresh_clusters& query) {
        for (const auto* one : shell.select(query.filter))
          if (one->actor)
            shell.self->send(one->actor, messages::refresh{query.token});
      },
      [&shell](const messages::session& news) { shell.count_session(news); },
      [&shell](messages::for_manager& call) { shell.self->send(shell.manager, std::move(call)); },
      [&shell](messages::commit& write) { shell.self->send(shell.store, std::move(write)); },
      [&shell](const messages::review_budgets&) {
        for (const auto& [cluster_name, one] : shell.clusters)
          if (one.actor)
            shell.self->send(one.actor, messages::tick{});
      },
      [&shell](const messages::resume&) { shell.release(); },
      [&shell](messages::check_health& check) { shell.self->send(shell.store, std::move(check)); },
      [&shell](messages::change_volume& order) { shell.change_volume(order); },
      [&shell](const messages::count_volumes& query) {
        query.answer({shell.volumes->table(), shell.holds()});
      },
      [&shell](const messages::volume_news& news) { shell.volumes->hear(news); },
      [&shell](const messages::committed&) { shell.volumes->committed(); },
      [&shell](const messages::tick& tick) { shell.volumes->wake(tick); },
      [&shell](const messages::refused& refusal) { shell.settle(refusal.request, fail(refusal.why)); },
      [&shell](const messages::published& update) { shell.publish(update); },
      [&shell](messages::provider_call& call) { shell.route(call); },
      [&shell](const messages::reload& reload) { shell.reload(reload.name); },
      [&shell](const messages::load_more&) { shell.load_more(); },
      [&shell](const messages::wake_cluster& timer) { shell.wake(timer); },
  };
}

} // namespace

registry_actor spawn_registry(caf::actor_system& system, const environment& world, stored_state stored,
                              bool held) {
  return system.spawn(registry_behavior, &world, std::make_shared<stored_state>(std::move(stored)), held);
}

} // namespace aloft::actors
