#pragma once

#include "agent/exec.hpp"
#include "agent/protocol/messages.hpp"
#include "agent/step_directory.hpp"

namespace aloft::agent {

/// The file of that name in one of `path`'s directories.
std::optional<std::string> find_program(std::string_view name, std::string_view path);

struct shell_program {
  std::string name;
  std::string path;

  bool is_bash() const { return name == "bash"; }
};
/// Bash, or else sh.
shell_program find_shell();

/// What every shell on the node starts with: the container's variables, with HOME, and with the stand-ins
/// last on PATH.
result<environment> node_environment(const node& here);

/// Lines for bash that make `conda activate` work. What they print is of no use.
std::string_view conda_set_up();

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
