#pragma once

#include "core/cluster/lifecycle.hpp"

/// Stops a cluster's nodes and starts them again, and follows those that are stopped or started from outside.
namespace aloft {

/// Cancels its jobs and any launch that is under way. The offer must allow stopping.
void begin_stop(cluster& state, const std::string& reason, timestamp now);

/// For a stopping cluster that `user` starts, since its provider refuses to stop some node.
void call_off_stop(cluster& state, const std::string& user, timestamp now);

/// For a cluster whose jobs have had their last words.
void stop_nodes(cluster& state, agenda& owed);

/// Asks for the starts that `begin_attempt` intended.
void wake_nodes(cluster& state, agenda& owed);

void on_switched(cluster& state, const events::switched& news, timestamp now);

/// A cluster whose nodes were all stopped from outside, or stopped themselves, is stopped.
void notice_outside_stop(cluster& state, timestamp now);

} // namespace aloft
