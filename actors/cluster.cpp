#include <fmt/core.h>

#include "actors/log.hpp"
#include "actors/protocols.hpp"
#include "core/base/overloaded.hpp"
#include "core/cluster/admission.hpp"
#include "core/cluster/ceilings.hpp"
#include "core/cluster/scheduler.hpp"
#include "core/cluster/views.hpp"

namespace aloft::actors {
namespace {

std::string describe(std::string_view subject, std::string_view state,
                     const std::optional<std::string>& reason) {
  return fmt::format("{}: {}{}", subject, state, reason ? " (" + *reason + ")" : "");
}

/// Decides, stores, then acts. While a write is under way, events only change `current`, so a burst of
/// them costs one more write.
struct cluster_shell {
  static inline const char* name = "cluster";

  /// What waits for a write.
  struct outcome {
    std::vector<effect> effects;
    messages::published update;
    /// For the log: the request that submitted each job that changed, and the change.
    std::vector<std::pair<request_id, std::string>> job_lines;
  };

  cluster_actor::pointer self = nullptr;
  const environment* world = nullptr;
  store_actor store;
  registry_actor registry;
  cluster current;
  cluster stored;
  summary_ptr last_summary;
  /// The cluster's state, as the last event told it.
  std::string_view told;
  std::optional<outcome> uncommitted;
  std::vector<completion> tokens;
  alarm wake;

  void take(const command& order) {
    // The registry sends the command elsewhere once it hears that this cluster is gone.
    if (current.record.phase == cluster_phase::gone)
      return;
    auto admitted = check_ceilings(current.record, order, *world->policy.budgets, world->now());
    if (admitted)
      admitted = admit(current, order, world->now());
    if (!admitted)
      self->send(registry, messages::refused{order.id, admitted.error()});
    decide();
  }

  void decide() {
    if (uncommitted)
      return;
    auto owed = advance(current, world->now(), world->policy);
    // A timer keeps its sender and its receiver in memory, which would outlast a cluster that goes.
    if (const auto due = owed.wake_at ? wake.set_for(*owed.wake_at, owed.now) : std::nullopt)
      caf::delayed_anon_send(registry, std::max(*due - owed.now, duration{0}),
                             messages::wake_cluster{current.record.name, *due});
    auto& next = uncommitted.emplace(outcome{std::move(owed.effects)});
    next.update = {summary_now(), current.record.phase == cluster_phase::gone, changed_requests(),
                   std::exchange(tokens, {})};
    next.job_lines = changed_jobs();
    auto events = events_of(next.update);

    storage::batch changes;
    world->records.stage(current, stored, changes);
    current.journal.clear();
    forget_what_is_over();
    park_backlog(current);
    if (changes.empty() && events.empty())
      return act(false);
    self->send(store,
               messages::commit{std::move(changes),
                                [me = cluster_actor{self}] { caf::anon_send(me, messages::committed{}); },
                                std::move(events)});
  }

  void act(bool was_written) {
    auto done = *std::exchange(uncommitted, std::nullopt);
    // Only now, or a crash could bring back a share that another cluster has taken.
    world->policy.budgets->settle(stored.record, world->now());
    for (auto& owed : done.effects)
      perform(std::move(owed));
    const bool is_gone = done.update.is_gone;
    if (was_written || !last_summary || last_summary->view != done.update.summary->view ||
        last_summary->symptoms != done.update.summary->symptoms || !done.update.tokens.empty()) {
      log_changes(done);
      last_summary = done.update.summary;
      self->send(registry, std::move(done.update));
    }
    if (is_gone)
      self->quit();
    else if (was_written)
      decide();
  }

  /// Most events concern a job, and leave it as it was.
  summary_ptr summary_now() const {
    const bool is_same = last_summary && current.record == stored.record &&
                         last_summary->view == view_of(current) &&
                         last_summary->symptoms == symptoms_of(current);
    return is_same ? last_summary : summarize(current);
  }

  std::vector<request_record> changed_requests() const {
    std::vector<request_record> changed;
    for (const auto& [id, request] : current.requests)
      if (const auto before = stored.requests.find(id);
          before == stored.requests.end() || before->second != request)
        changed.push_back(request);
    return changed;
  }

  std::vector<std::pair<request_id, std::string>> changed_jobs() const {
    std::vector<std::pair<request_id, std::string>> lines;
    for (const auto& [id, job] : current.jobs)
      if (has_changed_state(job.record))
        lines.emplace_back(job.record.request,
                           describe(fmt::format("job {}", id), name_of(job.record.state), job.record.reason));
    return lines;
  }

  bool has_changed_state(const job_record& job) const {
    const auto before = stored.jobs.find(job.id);
    return before == stored.jobs.end() || before->second.record.state != job.state;
  }

  std::vector<api::event> events_of(const messages::published& update) {
    const auto& record = current.record;
    const auto& view = update.summary->view;
    const auto now = world->now();
    std::vector<api::event> events;
    for (const auto& [id, job] : current.jobs)
      if (const auto& one = job.record; id > 0 && has_changed_state(one))
        events.push_back({0, now, event_kind::job, one.name.value_or(""), id, std::nullopt, record.name,
                          std::string{name_of(one.state)}, one.reason, one.submitter.name, one.submitter.uid,
                          record.owner.workspace});
    if (const auto state = update.is_gone ? "gone" : name_of(view.state); std::exchange(told, state) != state)
      events.insert(update.is_gone ? events.end() : events.begin(),
                    {0, now, event_kind::cluster, record.name, std::nullopt, std::nullopt, record.name,
                     std::string{state}, update.is_gone ? std::nullopt : view.reason, view.user,
                     record.owner.uid, record.owner.workspace});
    return events;
  }

  void forget_what_is_over() {
    std::erase_if(current.jobs, [&](const auto& entry) {
      return is_over(entry.second.record.state) && stored.jobs.erase(entry.first) > 0;
    });
    for (auto* state : {&current, &stored})
      std::erase_if(state->requests, [](const auto& entry) { return is_over(entry.second.view.state); });
  }

  void log_changes(const outcome& done) const {
    const auto& view = done.update.summary->view;
    const auto& requests = done.update.requests;
    const auto cause = requests.empty() ? "" : requests.front().view.id.text;
    if (done.update.is_gone)
      log(severity::info, view.name, cause, "cluster: gone");
    else if (!last_summary || last_summary->view.state != view.state ||
             last_summary->view.reason != view.reason)
      log(severity::info, view.name, cause, describe("cluster", name_of(view.state), view.reason));
    for (const auto& [request, line] : done.job_lines)
      log(severity::info, view.name, request.text, line);
    for (const auto& [request, uid, awaited] : requests)
      if (is_over(request.state))
        log(severity::info, view.name, request.id.text,
            describe(fmt::format("{} by {}", name_of(request.kind), request.user), name_of(request.state),
                     request.reason));
  }

  void call_provider(effects::to_provider call, completion token = {}) {
    self->send(registry, messages::provider_call{current.record.id, cluster_actor{self}, std::move(call),
                                                 std::move(token)});
  }

  void perform(effect owed) {
    const auto tell = [me = cluster_actor{self}](event what) {
      caf::anon_send(me, messages::news{std::move(what)});
    };
    auto& nodes = world->nodes;
    std::visit(overloaded{
                   [&](effects::to_provider& call) { call_provider(std::move(call)); },
                   [&](effects::attach& call) {
                     nodes.attach(call.node, std::move(call.roster), std::move(call.needs),
                                  [tell, node = call.node.name, attempt = call.attempt](result<void> answer) {
                                    tell(events::attached{node, std::move(answer), attempt});
                                  });
                   },
                   [&](effects::run& call) {
                     const auto id = call.step.id;
                     nodes.run(
                         call.node, std::move(call.step), [tell, id] { tell(events::step_started{id}); },
                         [tell, id](result<step_end> answer) {
                           tell(events::step_returned{id, std::move(answer)});
                         });
                   },
                   [&](effects::cancel& call) {
                     nodes.cancel(call.node, call.step, call.grace,
                                  [tell, id = call.step](result<void> answer) {
                                    tell(events::step_cancelled{id, std::move(answer)});
                                  });
                   },
                   [&](effects::arm& call) {
                     nodes.arm(call.node, call.setting, [tell, node = call.node.name](result<void> answer) {
                       tell(events::armed{node, std::move(answer)});
                     });
                   },
                   [&](effects::close_link& call) { nodes.close(call.node); },
               },
               owed);
  }
};

cluster_actor::behavior_type cluster_behavior(cluster_actor::stateful_pointer<cluster_shell> self,
                                              const environment* world,
                                              const std::shared_ptr<cluster_start>& start) {
  auto& shell = self->state;
  shell.self = self;
  shell.world = world;
  shell.store = std::move(start->store);
  shell.registry = std::move(start->registry);
  shell.current = std::move(start->state);
  shell.stored = std::move(start->stored);
  if (!shell.stored.record.name.empty())
    shell.told = name_of(status_of(shell.stored).state);
  self->set_exception_handler(end_with);
  self->send(self, messages::tick{});
  return {
      [&shell](const messages::order& order) { shell.take(*order.what); },
      [&shell](messages::news& news) {
        conceal(news.what, shell.current.record.secrets_in_paths);
        apply(shell.current, news.what, shell.world->now());
        if (news.token)
          shell.tokens.push_back(std::move(news.token));
        shell.decide();
      },
      [&shell](const messages::committed&) { shell.act(true); },
      [&shell](const messages::refresh& refresh) {
        shell.call_provider({shell.current.record.offer.account, effects::refresh{}}, refresh.token);
      },
      [&shell](const messages::tick& tick) {
        shell.wake.rang(tick);
        shell.decide();
      },
  };
}

} // namespace

cluster_actor spawn_cluster(caf::actor_system& system, const environment& world, cluster_start start) {
  return system.spawn(cluster_behavior, &world, std::make_shared<cluster_start>(std::move(start)));
}

summary_ptr summarize(const cluster& state) {
  auto view = view_of(state);
  auto json = to_json(view);
  const auto& record = state.record;
  std::vector<node_ref> nodes;
  for (const auto& node : record.nodes)
    nodes.push_back(node.phase == node_phase::ready ? node.ref() : node_ref{});
  return std::make_shared<const cluster_summary>(record.id, record.owner, std::move(view), std::move(json),
                                                 record.offer, std::move(nodes), record.open_ports,
                                                 record.volumes, symptoms_of(state));
}

} // namespace aloft::actors
