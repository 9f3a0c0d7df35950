#pragma once

#include "agent/protocol/messages.hpp"
#include "agent/step_directory.hpp"

namespace aloft::agent {

/// What a worker writes to its report: one of these, and after `failed` the reason. If it ends without a
/// word, it was killed, or a start-up file took the shell elsewhere.
namespace report {
constexpr char files_laid = 'F';
constexpr char script_started = 'S';
constexpr char failed = '!';
} // namespace report

struct worker_order {
  const node& here;
  const step_directory& step;
  const protocol::run& work;
  /// False for the second try, after the user's start-up files ended the first.
  bool is_first_try = true;
  int output = -1;
  int report = -1;
};

/// Makes a freshly forked process the step's worker, which lays its files and then becomes its shell.
[[noreturn]] void become_worker(const worker_order& order);

} // namespace aloft::agent
