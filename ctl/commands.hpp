#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/views.hpp"
#include "ctl/arguments.hpp"

namespace aloft::ctl {

enum exit_code : int {
  done = 0,
  failed = 1,
  wrong_usage = 2,
  job_failed = 100,
  job_unfinished = 101,
  job_not_found = 102,
  job_cancelled = 103,
};

exit_code exit_code_for(job_state state);

/// Reports the mistake, and returns `wrong_usage`.
exit_code usage_error(std::string message, std::string hint = {});

/// A failure is reported by the caller, and ends in `failed`.
using outcome = result<exit_code>;

struct command {
  /// One word, or several as in `jobs pool apply`.
  std::string_view name;
  /// What follows the flags in its usage line.
  std::string_view operands;
  size_t fewest_words = 0;
  size_t most_words = 0;
  outcome (*run)(const arguments&) = nullptr;
  std::string_view summary;
  std::string_view details;
  std::span<const option> own_options;
  bool takes_task_flags = false;
  /// A line each.
  std::string_view examples;
  /// Its words after the first are a program and its arguments, and a `-h` among them is that program's.
  bool passes_help_on = false;

  std::vector<option> options() const;
};

/// Flags that many commands take.
namespace flags {
constexpr option output{"output", 'o', "FORMAT", "table, or json for one JSON value"};
constexpr option yes{"yes", 'y', "", "Do not ask first"};
constexpr option all_users{"all-users", 'u', "", "Include other users' (for admins)"};
constexpr option async{"async", 0, "", "Print the request's id once it is stored, and return"};
constexpr option retry_until_up{"retry-until-up", 'r', "", "Keep trying while there is no capacity"};
constexpr option wait_for{"wait-for", 0, "WHAT",
                          "What autostop takes for activity: jobs_and_ssh, jobs or none"};
constexpr option detach{"detach-run", 'd', "", "Do not follow the job's output"};
constexpr option workspace{"workspace", 'w', "NAME",
                           "The workspace to work in; by default your config's active_workspace"};
constexpr option lacks_config{"config", 0, "FILE"};
} // namespace flags

/// As `most_words`.
constexpr size_t many = SIZE_MAX;

std::span<const command> all_commands();

/// Those that are described beside their code, each family in the file of its name.
std::span<const command> accounting_commands();
std::span<const command> channel_commands();
std::span<const command> cluster_commands();
std::span<const command> completion_commands();
std::span<const command> event_commands();
std::span<const command> gpu_commands();
std::span<const command> job_commands();
std::span<const command> login_commands();
std::span<const command> pool_commands();
std::span<const command> ssh_config_commands();
std::span<const command> storage_commands();
std::span<const command> team_commands();
std::span<const command> volume_commands();

/// `status --endpoints` and `--endpoint`, in endpoints.cpp.
outcome show_endpoints(const arguments& given);
/// `status --k8s`, in sightings.cpp.
outcome show_sightings(const arguments& given);
/// `logs --provision`, in accounting_commands.cpp.
outcome show_journal(const arguments& given);

// submit_commands.cpp
outcome launch(const arguments& given);
outcome exec(const arguments& given);
outcome cancel(const arguments& given);
outcome wait(const arguments& given);

// query_commands.cpp
outcome status(const arguments& given);
outcome queue(const arguments& given);
outcome logs(const arguments& given);
outcome requests(const arguments& given);
outcome check(const arguments& given);

// offline_commands.cpp
outcome validate(const arguments& given);
outcome files(const arguments& given);

// daemon_commands.cpp
outcome daemon_start(const arguments& given);
outcome daemon_stop(const arguments& given);
outcome daemon_status(const arguments& given);
outcome daemon_backup(const arguments& given);
outcome daemon_resume(const arguments& given);

} // namespace aloft::ctl
