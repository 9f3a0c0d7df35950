#pragma once

#include <set>
#include <variant>

#include "core/base/concealment.hpp"
#include "core/cluster/instance.hpp"
#include "core/cluster/step.hpp"

namespace aloft {

/// What the world tells a cluster. Each names what it answers, so a late one is recognised.
namespace events {

struct created {
  create_token token;
  create_outcome outcome;
};

struct observed {
  aloft::account account;
  std::vector<instance> instances;
  /// Set if these are all of the cluster's instances there, to when their listing was begun.
  std::optional<timestamp> listed_at;
};

struct provider_silent {
  aloft::account account;
  failure why;
};

struct terminated {
  std::string node;
  result<deletion> outcome;
};

struct released {
  aloft::account account;
  result<deletion> outcome;
};

/// Answers a stop or a start.
struct switched {
  std::string node;
  bool was_start = false;
  result<instance> outcome;
};

struct armed {
  std::string node;
  result<void> outcome;
};

struct sessions {
  /// All that have a terminal or a tunnel open.
  std::set<std::string> nodes;
};

struct attached {
  std::string node;
  result<void> outcome;
  int attempt = 0;
};

struct step_started {
  step_id step;
};

struct step_returned {
  step_id step;
  result<step_end> outcome;
};

struct step_cancelled {
  step_id step;
  result<void> outcome;
};

} // namespace events

using event =
    std::variant<events::created, events::observed, events::provider_silent, events::terminated,
                 events::released, events::switched, events::armed, events::sessions, events::attached,
                 events::step_started, events::step_returned, events::step_cancelled>;

/// In all that a provider or a node says in words.
void conceal(event& news, const secret_parts& parts);

/// What a cluster asks of the world, once the state that calls for it is stored. All are safe to repeat.
namespace effects {

/// Asks for `observed` events from now on.
struct subscribe {
  /// Whether it has nodes there already, and so may have missed news of them.
  bool catch_up = false;
};

struct unsubscribe {};

/// Asks for a complete listing.
struct refresh {
  /// Otherwise a watch makes it needless.
  bool even_if_watched = false;
};

struct create {
  create_request request;
  /// The launch has nothing else to try, so it wants even an offer that was refused a moment ago.
  bool is_last_hope = false;
};

/// Has a create that is still waiting for its turn answered without being sent.
struct withdraw {
  create_token token;
};

struct terminate {
  node_ref node;
};

struct power {
  node_ref node;
  bool is_start = false;
};

struct release {
  release_request request;
};

struct to_provider {
  aloft::account account;
  std::variant<subscribe, unsubscribe, refresh, create, withdraw, terminate, power, release> call;
};

/// Starts the agent, and tells it of the cluster's other nodes.
struct attach {
  node_ref node;
  aloft::roster roster;
  int attempt = 0;
  node_setup needs;
};

struct run {
  node_ref node;
  aloft::step step;
};

struct cancel {
  node_ref node;
  step_id step;
  std::chrono::seconds grace;
};

struct arm {
  node_ref node;
  /// Nothing disarms it.
  std::optional<fallback> setting;
};

struct close_link {
  node_ref node;
};

} // namespace effects

using effect = std::variant<effects::to_provider, effects::attach, effects::run, effects::cancel,
                            effects::arm, effects::close_link>;

} // namespace aloft
