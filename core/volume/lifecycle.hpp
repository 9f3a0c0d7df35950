#pragma once

#include "core/volume/state.hpp"

/// A volume's life as pure functions. As with a cluster, commands and answers only change its state, and
/// `advance` says what is owed once that is stored.
namespace aloft {

struct volume_admission {
  volume_ticket ticket = 0;
  /// For a volume that is new.
  std::string token;
  timestamp now;
};

/// A refusal changes nothing. Otherwise `advance` yields the ticket's answer, sooner or later, unless no
/// volume of that name exists afterwards: then there was nothing to do.
result<void> admit(volume_table& volumes, const std::vector<volume_hold>& holds, const volume_command& order,
                   const volume_admission& entry);

void on_created(volume& state, const result<volume_creation>& outcome, timestamp now);
void on_removed(volume& state, const result<deletion>& outcome, timestamp now);

struct volume_agenda {
  enum class call { none, create, remove };
  call owed = call::none;
  std::vector<volume_answer> answers;
  std::optional<timestamp> wake_at;
};
volume_agenda advance(volume& state, timestamp now);

/// For a record that was just loaded: its create may have been sent.
void resume(volume& state, timestamp now);

} // namespace aloft
