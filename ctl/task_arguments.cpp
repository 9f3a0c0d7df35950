#include "ctl/task_arguments.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fcntl.h>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/config/workspaces.hpp"
#include "core/yaml/parse.hpp"
#include "ctl/console.hpp"
#include "os/files.hpp"
#include "os/home.hpp"
#include "os/system.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::ctl {
namespace {

constexpr size_t largest_source_bytes = size_t{8} << 20;

/// Those that pass to load_task as they were typed.
constexpr std::array plain_flags{"name",
                                 "workdir",
                                 "git-url",
                                 "git-ref",
                                 "infra",
                                 "cloud",
                                 "region",
                                 "zone",
                                 "num-nodes",
                                 "gpus",
                                 "cpus",
                                 "memory",
                                 "disk-size",
                                 "disk-tier",
                                 "instance-type",
                                 "network-tier",
                                 "image-id",
                                 "priority",
                                 "max-runtime",
                                 "estimated-runtime",
                                 "job-recovery",
                                 "wait-for",
                                 "idle-minutes-to-autostop"};

/// A script or a binary, which may well be broken YAML and is no task file for all that.
bool is_program(const std::string& path) {
  if (::access(path.c_str(), X_OK) != 0)
    return false;
  const auto file = os::open_file(path, O_RDONLY);
  std::array<char, 4> start{};
  if (!file || ::pread(file->get(), start.data(), start.size(), 0) < 0)
    return false;
  const std::string_view magic{start.data(), start.size()};
  return magic.starts_with("#!") || magic == "\177ELF";
}

bool is_variable_name(std::string_view name) {
  return !name.empty() && !is_digit(name.front()) &&
         std::ranges::all_of(name, [](char c) { return is_letter_or_digit(c) || c == '_'; });
}

/// Each word stays one word, and leading `NAME=value` words stay assignments.
std::string shell_command(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  bool assigning = true;
  for (const auto& word : words) {
    const auto equals = word.find('=');
    assigning = assigning && equals != std::string::npos && is_variable_name(word.substr(0, equals));
    quoted.push_back(assigning ? word.substr(0, equals + 1) + shell_quote(word.substr(equals + 1))
                               : shell_quote(word));
  }
  return join(quoted, " ");
}

/// What `--env` and `--env-file` give, for `flag` env; the former wins.
result<variables> read_variables(const arguments& given, const std::string& flag) {
  variables values;
  for (const auto& path : given.all(flag + "-file")) {
    ALOFT_LET(file, read_source(path));
    ALOFT_LET(more, parse_env_file(file));
    for (auto& [name, value] : more)
      values[name] = std::move(value);
  }
  for (const auto& assignment : given.all(flag)) {
    if (const auto equals = assignment.find('='); equals != std::string::npos)
      values[assignment.substr(0, equals)] = assignment.substr(equals + 1);
    else if (const char* inherited = std::getenv(assignment.c_str()))
      values[assignment] = inherited;
    else if (!is_variable_name(assignment)) // It may be a secret's value, so it is not repeated.
      return fail(ec::invalid, fmt::format("--{} takes NAME=VALUE, or the NAME of a variable", flag));
    else
      return fail(ec::invalid, fmt::format("--{} {}: no such variable is set here", flag, assignment),
                  fmt::format("export it, or write --{} {}=VALUE", flag, assignment));
  }
  return values;
}

std::optional<size_t> first_line_not_in_utf8(std::string_view text) {
  for (size_t line = 1; !text.empty(); text.remove_prefix(utf8_length(text))) {
    if (utf8_length(text) == 0)
      return line;
    line += text.front() == '\n' ? 1 : 0;
  }
  return std::nullopt;
}

/// Those whose `-c` is easily taken for `--cluster`.
bool takes_a_script(std::string_view program) {
  return program == "sh" || program == "bash" || program == "python" || program == "python3";
}

} // namespace

bool names_yaml_file(const std::string& word) {
  const auto lower = to_lower(word);
  return (lower.ends_with(".yaml") || lower.ends_with(".yml")) &&
         (word.find_first_of(" \t\n") == std::string::npos || os::exists(word));
}

result<source_file> read_source(const std::string& path) {
  ALOFT_LET(text, os::read_file(os::expand_home(path), largest_source_bytes));
  source_file file{path, std::move(text)};
  if (const auto line = first_line_not_in_utf8(yaml::decode(file).value_or("")))
    notice(
        fmt::format("{}:{}: this is not UTF-8, so its bytes are passed on as they are; if they are accents, "
                    "save the file as UTF-8",
                    path, *line));
  return file;
}

result<task_input> read_entry_point(const std::vector<std::string>& words) {
  if (words.empty())
    return task_input{};
  const auto& first = words.front();
  const bool is_yaml = names_yaml_file(first);
  if (words.size() > 1) {
    if (is_yaml)
      return fail(ec::invalid,
                  fmt::format("the task file {} is followed by {}", quote(first), quote(words[1])),
                  "give one task file or one command; pass values to a task with --env NAME=VALUE");
    return task_input{.command = shell_command(words)};
  }
  if (is_yaml || (os::exists(first) && !os::is_directory(first) && !is_program(first))) {
    ALOFT_LET(file, read_source(first));
    if (is_yaml || ::access(first.c_str(), X_OK) != 0 || !is_bare_string(file))
      return task_input{.file = std::move(file)};
  }
  return task_input{.command = first};
}

result<void> apply_task_flags(const arguments& given, task_input& input) {
  for (const auto* name : plain_flags)
    if (const auto value = given.value(name))
      input.flags[name] = *value;
  if (given.has("ports"))
    input.flags["ports"] = join(given.all("ports"), ",");
  if (given.has("use-spot") || given.has("no-use-spot"))
    input.flags["use-spot"] = given.has("use-spot") ? "true" : "false";
  if (given.has("down"))
    input.flags["down"] = "true";

  ALOFT_LET(envs, read_variables(given, "env"));
  ALOFT_LET(secrets, read_variables(given, "secret"));
  input.envs = std::move(envs);
  input.secrets = std::move(secrets);
  for (const auto& text : given.all("config")) {
    ALOFT_LET(layer, text.contains('=') && !os::exists(text) ? config_assignment(registered_rules(), text)
                                                             : read_source(text));
    input.config_overrides.push_back(std::move(layer));
  }
  if (const auto name = given.value("workspace"))
    input.config_overrides.push_back(workspace_choice(*name));
  return {};
}

result<std::vector<source_file>> read_config_files(bool for_own_daemon) {
  auto user = os::environment_variable("SKYPILOT_GLOBAL_CONFIG");
  if (const auto home = os::home::locate(); !user && !for_own_daemon && home)
    user = home->config();
  auto project = os::environment_variable("SKYPILOT_PROJECT_CONFIG");
  if (!project && os::exists(".sky.yaml"))
    project = ".sky.yaml";

  std::vector<source_file> files;
  for (const auto& path : {user, project}) {
    if (!path)
      continue;
    ALOFT_LET(file, read_source(*path));
    files.push_back(std::move(file));
  }
  return files;
}

result<task_input> read_task_input(const arguments& given, const std::vector<std::string>& entry_point,
                                   bool for_own_daemon) {
  ALOFT_LET(input, read_entry_point(entry_point));
  ALOFT_TRY(apply_task_flags(given, input));
  ALOFT_LET(config_files, read_config_files(for_own_daemon));
  input.config_files = std::move(config_files);
  return std::move(input);
}

result<void> check_command_is_clear(const arguments& given, const std::vector<std::string>& entry_point) {
  const auto later_flags = given.shape.flags_after(given.words.size() - entry_point.size());
  if (given.shape.flags_ended || later_flags.empty())
    return {};
  // In `ls -d /` and `bash -c ls`, the flag is more likely the command's. Others after the command's last
  // word are ours, as they are SkyPilot's.
  const auto& flag = later_flags.front();
  const auto& program = entry_point.front();
  if (flag.words_before < given.words.size() ||
      (entry_point.size() == 1 && flag.text == "-c" && takes_a_script(program)))
    return fail(ec::invalid,
                fmt::format("{} may be meant for aloftctl or for {}", quote(flag.text), quote(program)),
                "put aloftctl's flags first, then `--`, then the command");
  if (entry_point.size() > 1)
    notice(fmt::format("the flags after {} are aloftctl's; put `--` before the command to pass them to it",
                       quote(entry_point.back())));
  return {};
}

result<objective> read_goal(const arguments& given) {
  const auto goal = enumerator_named<objective>(to_lower(given.value("optimize").value_or("cost")));
  if (!goal)
    return fail(ec::invalid, "--optimize takes cost or time, not " + quote(*given.value("optimize")));
  if (given.has("all-clouds") && !given.has("dryrun"))
    return fail(ec::invalid, "--all-clouds needs --dryrun",
                "it prices clouds whether or not you can launch on them");
  return *goal;
}

std::string_view dry_run_query(const arguments& given) {
  return given.has("all-clouds") ? "count_free=true&catalogs=all" : "count_free=true&catalogs=named";
}

} // namespace aloft::ctl
