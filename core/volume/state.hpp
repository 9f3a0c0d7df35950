#pragma once

#include "core/cluster/commands.hpp"
#include "core/cluster/state.hpp"
#include "core/volume/record.hpp"

namespace aloft {

struct apply_volume_command {
  volume_definition wanted;
  std::chrono::seconds settling_time{0};
};

struct delete_volume_command {
  std::string name;
  /// If set, no other volume of that name is deleted, so the command is safe to repeat.
  std::optional<std::string> token;
  bool purge = false;
};

struct volume_command {
  caller by;
  std::variant<apply_volume_command, delete_volume_command> action;

  const std::string& name() const;
};

struct volume_receipt {
  /// False if all was as the command asks already.
  bool changed = false;
  std::vector<std::string> notices;
};

/// Stands for a client that waits for a command's answer.
using volume_ticket = std::uint64_t;

struct volume_answer {
  volume_ticket ticket = 0;
  result<volume_receipt> outcome;
};

/// What is under way. It is not stored: after a restart, the call that the phase asks for is made again.
struct volume_progress {
  /// The create or the deletion. They never overlap.
  retried_call call;
  /// How often in a row it has failed, and why it last did.
  int errors = 0;
  std::string trouble;
  std::vector<volume_ticket> applying;
  /// Each with the time when it is told that the deletion goes on without it.
  std::map<volume_ticket, timestamp> deleting;
  /// To be given once the record is stored.
  std::vector<volume_answer> answers;
};

struct volume {
  volume_record record;
  volume_progress progress;
};

/// A cluster holds the volumes that its record names, for as long as that record lives.
struct volume_hold {
  std::string cluster;
  std::string volume;
};

/// By name.
using volume_table = std::map<std::string, volume>;

/// All volumes and all holds, at one instant.
struct volume_census {
  volume_table volumes;
  std::vector<volume_hold> holds;
};

} // namespace aloft
