#pragma once

#include <caf/actor_system.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/send.hpp>
#include <caf/stateful_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/control_plane.hpp"
#include "core/managed/lifecycle.hpp"

/// What the actors say to each other. Every message is one-way and safe to repeat; where an answer is
/// needed, it carries a callback or names its sender. The protocols refer to each other, so they share a
/// file.
namespace aloft::actors::messages {

/// Lets the specialisation below find this namespace's types.
template <class Message>
void is_message(const Message&);

struct tick {
  timestamp due;
};
struct commit;
struct written;
struct check_health;
struct order;
struct news;
struct committed {};
struct refresh;
struct provider_call;
struct sighted;
struct listed;
struct watch_ended;
struct shared_listed;
struct create_ended;
struct call_ended;
struct submit;
struct refused;
struct published;
struct reload;
struct wake_cluster;
struct find_request;
struct open_requests;
struct find_clusters;
struct refresh_clusters;
struct session;
struct resume {};
struct review_budgets {};
struct load_more {};
struct change_volume;
struct count_volumes;
struct volume_news;
struct for_manager;
struct cluster_changed;
struct order_answered;
struct inquiry_answered;

} // namespace aloft::actors::messages

/// Messages never leave the process, so they need no serialisation.
template <class Message>
  requires(std::is_class_v<Message> && !std::is_const_v<Message> &&
           requires(const Message& message) { is_message(message); })
struct caf::allowed_unsafe_message_type<Message> : std::true_type {};

namespace aloft::actors {

using store_actor = caf::typed_actor<
    /// Stores a batch, together with any others that wait. It waits out a full disk; any other
    /// failure ends it, and with it the daemon.
    caf::reacts_to<messages::commit>,
    /// The write under way has ended.
    caf::reacts_to<messages::written>, caf::reacts_to<messages::check_health>,
    /// Time to try a failed write again.
    caf::reacts_to<messages::tick>>;

using cluster_actor = caf::typed_actor<
    /// A user's command. The registry hears `refused`, or finds its request in `published`.
    caf::reacts_to<messages::order>,
    /// A provider's or a node's answer.
    caf::reacts_to<messages::news>,
    /// Its last batch is on disk.
    caf::reacts_to<messages::committed>,
    /// Asks the provider about its nodes.
    caf::reacts_to<messages::refresh>,
    /// A deadline has come, or the actor has just started.
    caf::reacts_to<messages::tick>>;

using provider_actor = caf::typed_actor<
    /// A cluster's effect. The answer goes to that cluster as `news`.
    caf::reacts_to<messages::provider_call>,
    /// The watch's report, a listing's result, and the watch's end.
    caf::reacts_to<messages::sighted>, caf::reacts_to<messages::listed>,
    caf::reacts_to<messages::watch_ended>, caf::reacts_to<messages::shared_listed>,
    /// A call has been answered, so the next may go.
    caf::reacts_to<messages::create_ended>, caf::reacts_to<messages::call_ended>,
    caf::reacts_to<messages::tick>>;

using manager_actor = caf::typed_actor<
    /// The calls of control_plane that concern managed jobs and pools.
    caf::reacts_to<messages::for_manager>, caf::reacts_to<messages::resume>,
    /// Something of one of its clusters is stored.
    caf::reacts_to<messages::cluster_changed>,
    /// Its order is stored or refused; a provider has been asked about a cluster.
    caf::reacts_to<messages::order_answered>, caf::reacts_to<messages::inquiry_answered>,
    /// Its last batch is on disk; a deadline has come, or the actor has just started.
    caf::reacts_to<messages::committed>, caf::reacts_to<messages::tick>>;

using registry_actor = caf::typed_actor<
    /// The calls of control_plane.
    caf::reacts_to<messages::submit>, caf::reacts_to<messages::find_request>,
    caf::reacts_to<messages::open_requests>, caf::reacts_to<messages::find_clusters>,
    caf::reacts_to<messages::refresh_clusters>, caf::reacts_to<messages::resume>,
    caf::reacts_to<messages::check_health>, caf::reacts_to<messages::change_volume>,
    caf::reacts_to<messages::count_volumes>, caf::reacts_to<messages::session>,
    caf::reacts_to<messages::for_manager>, caf::reacts_to<messages::commit>,
    caf::reacts_to<messages::review_budgets>,
    /// For its volumes: a provider's answer, a batch that is on disk, and a deadline.
    caf::reacts_to<messages::volume_news>, caf::reacts_to<messages::committed>,
    caf::reacts_to<messages::tick>,
    /// From clusters: a command is refused, a change is stored, a provider is needed.
    caf::reacts_to<messages::refused>, caf::reacts_to<messages::published>,
    caf::reacts_to<messages::provider_call>,
    /// A dead cluster's last write has landed, so it can start again from its record.
    caf::reacts_to<messages::reload>, caf::reacts_to<messages::load_more>,
    caf::reacts_to<messages::wake_cluster>>;

namespace messages {

struct commit {
  storage::batch changes;
  /// If empty, the changes cause no write, and go with the next.
  callback<> done;
  /// They get their positions, and go into the same write.
  std::vector<api::event> events;
};

struct written {
  result<void> outcome;
};

struct check_health {
  callback<result<void>> answer;
};

struct order {
  std::shared_ptr<const command> what;
};

struct news {
  event what;
  completion token;
};

struct refresh {
  completion token;
};

struct provider_call {
  cluster_id cluster;
  cluster_actor sender;
  effects::to_provider what;
  /// Set if a user waits for a refresh, which is then made even under a watch.
  completion token;
};

struct sighted {
  std::vector<instance> instances;
  std::optional<timestamp> listed_at;
};

struct listed {
  result<std::vector<instance>> outcome;
};

struct watch_ended {
  result<void> outcome;
};

struct shared_listed {
  result<std::vector<shared_object>> outcome;
};

struct create_ended {
  cluster_actor sender;
  offer asked;
  size_t nodes = 0;
  events::created news;
};

struct call_ended {
  enum kind { terminate, power, release };
  kind which = terminate;
  /// A node is known to be gone or stopped.
  bool freed_quota = false;
};

struct submit {
  std::shared_ptr<const command> what;
  callback<result<api::request>> answer;
};

struct refused {
  request_id request;
  failure why;
};

struct published {
  summary_ptr summary;
  bool is_gone = false;
  /// Those that changed.
  std::vector<request_record> requests;
  std::vector<completion> tokens;
};

/// The registry passes it on as a `tick`.
struct wake_cluster {
  std::string name;
  timestamp due;
};

struct reload {
  std::string name;
};

struct find_request {
  request_id id;
  callback<result<std::optional<request_record>>> answer;
};

struct open_requests {
  callback<std::vector<request_record>> answer;
};

struct find_clusters {
  cluster_filter filter;
  callback<std::vector<summary_ptr>> answer;
};

struct refresh_clusters {
  cluster_filter filter;
  completion token;
};

struct session {
  std::string cluster_name;
  std::string node;
  /// 1 as it opens, -1 as it closes.
  int change = 0;
};

struct change_volume {
  volume_command what;
  callback<result<volume_receipt>> answer;
};

struct count_volumes {
  callback<volume_census> answer;
};

struct volume_news {
  std::string name;
  std::string token;
  std::variant<result<volume_creation>, result<deletion>> outcome;
};

struct manage {
  managed_order what;
  callback<result<managed_receipt>> answer;
};

struct find_live_jobs {
  job_filter filter;
  callback<std::vector<api::managed_job>> answer;
};

struct find_pools {
  callback<std::vector<pool_summary>> answer;
};

struct for_manager {
  std::variant<manage, find_live_jobs, find_pools> call;
};

struct cluster_changed {
  summary_ptr summary;
  bool is_gone = false;
};

struct order_answered {
  request_id order;
  std::optional<failure> refusal;
};

struct inquiry_answered {
  managed::inquiry asked;
};

} // namespace messages

store_actor spawn_store(caf::actor_system& system, const environment& world, std::int64_t last_event);
provider_actor spawn_provider(caf::actor_system& system, const environment& world, account where);

struct cluster_start {
  cluster state;
  /// As the database has it; empty for a new cluster.
  cluster stored;
  store_actor store;
  registry_actor registry;
};
cluster_actor spawn_cluster(caf::actor_system& system, const environment& world, cluster_start start);
summary_ptr summarize(const cluster& state);

struct manager_start {
  managed::stored_board stored;
  std::vector<summary_ptr> clusters;
  bool held = false;
  store_actor store;
  registry_actor registry;
};
manager_actor spawn_manager(caf::actor_system& system, const environment& world, manager_start start);

struct stored_state {
  /// The rest of each is loaded while the registry already answers.
  std::vector<cluster_record> clusters;
  std::vector<volume_record> volumes;
  managed::stored_board board;
  std::int64_t last_event = 0;
};
registry_actor spawn_registry(caf::actor_system& system, const environment& world, stored_state stored,
                              bool held);

/// Ends an actor whose handler threw, with the exception's text as its reason.
/// Such a one is passed over, since it must not keep every other cluster from being taken down.
void log_damaged_cluster(const cluster_id& id, const failure& why);

caf::error end_with(std::exception_ptr& thrown);
std::string cause_of(const caf::error& reason);

/// Has an actor sent `tick` by the earliest time that it asks for, with few timers.
class alarm {
public:
  /// The time for which a timer must be started, if any.
  std::optional<timestamp> set_for(timestamp time, timestamp now) {
    // CAF cannot cancel a timer, so those that are outdated must not stay for long.
    time = std::min<timestamp>(time, now + 1h);
    if (set_for_ && *set_for_ <= time)
      return std::nullopt;
    return set_for_ = time;
  }

  template <class Self>
  void ring_by(Self* self, timestamp time, timestamp now) {
    if (const auto due = set_for(time, now))
      self->delayed_send(self, std::max(*due - now, duration{0}), messages::tick{*due});
  }

  /// Call it on each tick. One that an earlier setting sent is ignored.
  void rang(const messages::tick& tick) {
    if (set_for_ == tick.due)
      set_for_.reset();
  }

private:
  std::optional<timestamp> set_for_;
};

} // namespace aloft::actors
