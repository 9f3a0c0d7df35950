#include "ctl/dispatch.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/base/version.hpp"
#include "ctl/completion.hpp"
#include "ctl/console.hpp"

namespace aloft::ctl {
namespace {

struct lacking_command {
  std::string_view name;
  std::string_view hint;
};

constexpr lacking_command lacking_commands[] = {
    {"api", "see `aloftctl daemon` and `aloftctl requests`"},
    {"daemon restart", "run `aloftctl daemon stop`, and then `aloftctl daemon start`"},
};

/// What people type for a command that is spelt quite unlike it.
constexpr std::pair<std::string_view, std::string_view> other_names[] = {{"ls", "status"},
                                                                         {"list", "status"},
                                                                         {"jobs ls", "jobs queue"},
                                                                         {"jobs list", "jobs queue"},
                                                                         {"jobs status", "jobs queue"}};

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i)
      diagonal =
          std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (c != b[i - 1] ? 1 : 0)}));
  }
  return row.back();
}

/// The name among `known` that `typed` is a slip for, or nothing.
template <class Named>
std::string_view nearest(std::string_view typed, std::span<const Named> known) {
  std::string_view best;
  size_t shortest = std::min<size_t>(3, typed.size() / 2 + 1);
  for (const auto& each : known) {
    if (const auto distance = edit_distance(typed, each.name); distance < shortest) {
      shortest = distance;
      best = each.name;
    }
  }
  return best;
}

/// `prefix` is words, each with a space after it. Null if no command starts so.
const command* first_in_group(std::span<const command> all, std::string_view prefix) {
  const auto found =
      std::ranges::find_if(all, [&](const command& each) { return each.name.starts_with(prefix); });
  return found == all.end() ? nullptr : &*found;
}

/// A line for each command whose name starts with `prefix`.
std::string listing(std::string_view prefix) {
  std::string text;
  for (const auto& each : all_commands())
    if (each.name.starts_with(prefix))
      text += fmt::format("  {:16}  {}\n", each.name, each.summary);
  return text;
}

std::string overview(std::string_view prefix) {
  auto text = fmt::format("Usage: aloftctl {}COMMAND [FLAGS] ...\n\nCommands:\n{}", prefix, listing(prefix));
  text += "\nExamples:\n";
  text += !prefix.empty() ? fmt::format("  aloftctl {}\n",
                                        split(first_in_group(all_commands(), prefix)->examples, '\n').front())
                          : "  aloftctl launch -y -c dev --infra local 'echo hello'\n"
                            "  aloftctl exec dev -- python3 --version\n"
                            "  aloftctl down -y dev\n";
  return text + "\n`aloftctl COMMAND --help` tells more; `aloftctl --version` prints the version.\n";
}

std::string help_for(const command& chosen) {
  auto text = fmt::format("{}\n\n{}.\n",
                          trim(fmt::format("Usage: aloftctl {} [FLAGS] {}", chosen.name, chosen.operands)),
                          chosen.summary);
  if (!chosen.details.empty())
    text += fmt::format("{}\n", chosen.details);
  if (const auto members = listing(fmt::format("{} ", chosen.name)); !members.empty())
    text += "\nCommands:\n" + members;

  std::string own_flags;
  std::string task_flags;
  const auto options = chosen.options();
  for (size_t i = 0; i < options.size(); ++i) {
    const auto& flag = options[i];
    if (flag.help.empty())
      continue;
    const auto names = fmt::format("{:4}--{} {}", flag.letter != 0 ? fmt::format("-{},", flag.letter) : "",
                                   flag.name, flag.value);
    constexpr size_t width = 29;
    (i < chosen.own_options.size() || flag.name == "help" ? own_flags : task_flags) +=
        fmt::format("  {:{}}{}{}\n", names, width,
                    names.size() < width ? "" : '\n' + std::string(width + 2, ' '), flag.help);
  }
  text += "\nFlags:\n" + own_flags;
  if (!task_flags.empty())
    text += "\nFlags that override the task file:\n" + task_flags;
  text += "\nExamples:\n";
  for (const auto example : split(chosen.examples, '\n'))
    text += fmt::format("  aloftctl {}\n", example);
  return text;
}

exit_code refuse_command(const std::string& name) {
  if (name == "serve") {
    report({ec::unsupported, "serve is not offered: aloft runs tasks, and does not host services",
            "`aloftctl launch` runs a server as an ordinary task"});
    return failed;
  }
  for (const auto& lacking : lacking_commands) {
    if (lacking.name == name) {
      report({ec::unsupported, fmt::format("this version of aloft lacks `{}`", name),
              std::string{lacking.hint}});
      return failed;
    }
  }
  std::string_view meant = nearest(name, all_commands());
  for (const auto& [typed, own] : other_names)
    if (typed == name)
      meant = own;
  return usage_error("unknown command " + quote(name), meant.empty()
                                                           ? "`aloftctl --help` lists the commands"
                                                           : fmt::format("did you mean `{}`?", meant));
}

std::string hint_for_bad_flag(const command& chosen, std::span<const option> options,
                              std::string_view message) {
  if (message.starts_with("unknown flag")) {
    const auto meant = nearest(split(message, '"').at(1).substr(2), options);
    if (!meant.empty())
      return fmt::format("did you mean --{}?", meant);
    if (chosen.operands.contains("COMMAND"))
      return "if it is a flag of the command to run, put -- before that command";
  }
  return fmt::format("see `aloftctl {} --help`", chosen.name);
}

/// What is wrong whatever the command.
result<void> check_usage(const command& chosen, std::span<const option> options, const arguments& given) {
  for (const auto& flag : options) {
    const auto value = given.value(flag.name);
    if (value && flag.help.empty())
      return fail(ec::unsupported,
                  fmt::format("this version of aloft lacks `{} --{}`", chosen.name, flag.name));
    if (value && flag.value == "N" && parse_number<int>(*value).value_or(-1) < 0)
      return fail(ec::invalid, fmt::format("--{} takes a whole number, not {}", flag.name, quote(*value)));
    if (given.has(flag.name) && flag.name.starts_with("no-") && given.has(flag.name.substr(3)))
      return fail(ec::invalid, fmt::format("--{} contradicts --{}", flag.name, flag.name.substr(3)));
  }
  if (const auto format = given.value("output"); format && format != "json" && format != "table")
    return fail(ec::invalid, "unknown output format " + quote(*format), "use -o json or -o table");
  const auto usage =
      std::string{trim(fmt::format("usage: aloftctl {} [FLAGS] {}", chosen.name, chosen.operands))};
  if (given.words.size() < chosen.fewest_words)
    return fail(ec::invalid, fmt::format("{} needs {}", chosen.name, chosen.operands), usage);
  if (given.words.size() > chosen.most_words)
    return fail(ec::invalid, "unexpected word " + quote(given.words[chosen.most_words]), usage);
  return {};
}

/// Reads `dev df -T -h` as `dev df -- -T -h`: all of the flags that stand with the `-h` are the program's.
void pass_help_on(std::span<const option> options, std::vector<std::string>& typed) {
  const auto line = shape_of_line(options, typed);
  const auto later_flags = line.flags_after(1);
  const auto is_like_help = [](const placed_flag& flag) {
    return flag.text.starts_with("--") ? flag.text == "--help" : flag.text.contains('h');
  };
  if (std::ranges::any_of(later_flags, is_like_help))
    typed.insert(typed.begin() + static_cast<std::ptrdiff_t>(later_flags.front().position), "--");
}

exit_code run(const command& chosen, std::vector<std::string> typed) {
  const auto options = chosen.options();
  if (chosen.passes_help_on)
    pass_help_on(options, typed);
  const auto given = parse_arguments(options, typed);
  if (!given)
    return usage_error(given.error().message, hint_for_bad_flag(chosen, options, given.error().message));
  if (given->has("help")) {
    print(help_for(chosen));
    return done;
  }
  if (const auto usage = check_usage(chosen, options, *given); !usage)
    return usage_error(usage.error().message, usage.error().hint);
  const auto code = chosen.run(*given);
  end_progress();
  if (!code)
    report(code.error());
  return code.value_or(failed);
}

bool asks_for_help(std::string_view word) {
  return word == "--help" || word == "-h";
}

} // namespace

command_line look_up(std::span<const command> all, std::span<const std::string> typed) {
  command_line line{.rest = typed};
  while (!line.rest.empty()) {
    const auto name = line.prefix + line.rest.front();
    const auto named = std::ranges::find(all, name, &command::name);
    const bool is_group = first_in_group(all, name + ' ') != nullptr;
    if (named == all.end() && !is_group)
      break;
    line = {name + ' ', named == all.end() ? nullptr : &*named, is_group, line.rest.subspan(1)};
  }
  return line;
}

int dispatch(std::vector<std::string> typed) {
  if (!typed.empty() && typed.front() == completion_request) {
    answer_shell(std::span{typed}.subspan(1));
    return done;
  }
  const bool wants_help = !typed.empty() && typed.front() == "help";
  if (wants_help) {
    typed.erase(typed.begin());
    typed.emplace_back("--help");
  }
  if (!typed.empty() &&
      (typed.front() == "--version" || typed.front() == "-v" || typed.front() == "version")) {
    print(fmt::format("aloftctl {}\n", version()));
    return done;
  }

  const auto [prefix, chosen, is_group, rest] = look_up(all_commands(), typed);
  const bool has_word = !rest.empty() && !rest.front().starts_with('-');
  // In `users ad`, the last word is a slip for a command of the group, as `users` itself takes none.
  if (has_word && (chosen == nullptr || (is_group && chosen->most_words == 0)))
    return refuse_command(prefix + rest.front());
  if (chosen != nullptr && wants_help)
    return run(*chosen, {"--help"});
  if (chosen != nullptr)
    return run(*chosen, {rest.begin(), rest.end()});
  if (rest.empty()) {
    const results_diverted as_error;
    print(overview(prefix));
    return wrong_usage;
  }
  if (!asks_for_help(rest.front()))
    return usage_error("a command must come before " + quote(rest.front()),
                       "`aloftctl --help` lists the commands");
  print(overview(prefix));
  return done;
}

} // namespace aloft::ctl
