#pragma once

#include <string>
#include <vector>

#include "core/api/plans.hpp"
#include "core/task/load.hpp"
#include "ctl/arguments.hpp"

/// From the command line, and the files and variables that it names, to a task_input.
namespace aloft::ctl {

/// `python train.py --config a.yaml` ends like a file's name, but is none.
bool names_yaml_file(const std::string& word);

result<source_file> read_source(const std::string& path);

/// An input with its file or its command set, whichever `words` are; with neither if there are no words.
result<task_input> read_entry_point(const std::vector<std::string>& words);

/// Adds the task flags, the variables, the secrets and `--config`.
result<void> apply_task_flags(const arguments& given, task_input& input);

/// The config files that a client sends, weakest first. The user's own daemon reads the user's file itself.
result<std::vector<source_file>> read_config_files(bool for_own_daemon);

/// All three of those.
result<task_input> read_task_input(const arguments& given, const std::vector<std::string>& entry_point,
                                   bool for_own_daemon);

/// Fails if a flag may be aloftctl's or the inline command's, and says so if it takes one that follows it.
/// `entry_point` is the end of `given.words`.
result<void> check_command_is_clear(const arguments& given, const std::vector<std::string>& entry_point);

/// From `--optimize`, `--dryrun` and `--all-clouds`.
result<objective> read_goal(const arguments& given);
std::string_view dry_run_query(const arguments& given);

} // namespace aloft::ctl
