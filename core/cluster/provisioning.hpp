#pragma once

#include "core/cluster/lifecycle.hpp"

/// Brings a cluster's nodes up, moving from one offer to the next until one works.
namespace aloft {

/// Intends a node, under a new token, for each rank that has none or whose node is lost.
void begin_attempt(cluster& state, timestamp now);

void advance_provisioning(cluster& state, agenda& owed);
void on_created(cluster& state, const events::created& news, timestamp now);
void on_attached(cluster& state, const events::attached& news, timestamp now);

} // namespace aloft
