#include "ctl/completion.hpp"

#include <algorithm>
#include <csignal>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/cluster_selection.hpp"
#include "ctl/console.hpp"
#include "ctl/dispatch.hpp"

namespace aloft::ctl {
namespace {

void offer(completions& found, std::string_view word, std::string_view description = {}) {
  if (word.starts_with(found.start) &&
      std::ranges::find(found.candidates, word, &candidate::word) == found.candidates.end())
    found.candidates.push_back({std::string{word}, description});
}

/// The next word of each name in the group. Only one that ends a name has a summary.
void offer_commands(completions& found, std::span<const command> all, std::string_view prefix) {
  for (const auto& each : all)
    if (each.name.starts_with(prefix) && !each.name.substr(prefix.size()).contains(' '))
      offer(found, each.name.substr(prefix.size()), each.summary);
  for (const auto& each : all)
    if (each.name.starts_with(prefix))
      offer(found, split(each.name.substr(prefix.size()), ' ').front());
}

/// `placeholder` is a piece of a usage line, such as `[TASK.yaml | DIR]` or `bash|zsh|fish`.
void offer_for(completions& found, std::string_view placeholder) {
  for (auto choice : split(placeholder, '|')) {
    constexpr std::string_view punctuation = " [().]";
    choice.remove_prefix(std::min(choice.size(), choice.find_first_not_of(punctuation)));
    choice = choice.substr(0, choice.find_last_not_of(punctuation) + 1);
    if (choice == "CLUSTER")
      found.source = completion_source::clusters;
    else if (choice == "FILE" || choice == "PATH" || choice.ends_with(".yaml"))
      found.source = completion_source::files;
    else if (choice == "DIR" && found.source == completion_source::none)
      found.source = completion_source::directories;
    else if (!choice.empty() && choice == to_lower(choice))
      offer(found, choice);
  }
}

void offer_values(completions& found, const option& flag) {
  if (flag.name == "cluster")
    offer_for(found, "CLUSTER");
  else if (flag.name == flags::output.name)
    offer_for(found, "table|json");
  else
    offer_for(found, flag.value);
}

/// What the usage line has for the operand at `position`; empty if there can be none.
std::string placeholder_at(const command& chosen, size_t position) {
  std::vector<std::string> places;
  for (const auto piece : split(chosen.operands, ' ')) {
    if (!places.empty() && (piece == "|" || places.back().ends_with('|')))
      places.back() += piece;
    else if (!piece.ends_with("--"))
      places.emplace_back(piece);
  }
  if (position < places.size())
    return places[position];
  // Of `TASK.yaml|COMMAND...`, only the last choice repeats.
  return !places.empty() && places.back().contains("...") ? std::string{split(places.back(), '|').back()}
                                                          : "";
}

void offer_arguments(completions& found, const command& chosen, std::span<const std::string> before) {
  const auto options = chosen.options();
  const auto line = shape_of_line(options, before);
  const auto equals = found.start.find('=');
  if (line.awaited != nullptr) {
    offer_values(found, *line.awaited);
  } else if (line.flags_ended || !found.start.starts_with('-')) {
    offer_for(found, placeholder_at(chosen, line.word_count));
  } else if (equals == std::string::npos) {
    for (const auto& flag : options)
      if (!flag.help.empty())
        offer(found, fmt::format("--{}", flag.name), flag.help);
  } else if (const auto* flag = awaiting_value(options, found.start.substr(0, equals))) {
    found.start.erase(0, equals + 1);
    offer_values(found, *flag);
  }
}

result<std::vector<api::cluster>> clusters_if_at_hand() {
  // The user's shell is frozen meanwhile.
  std::signal(SIGALRM, [](int) { ::_exit(done); });
  ::alarm(1);
  ALOFT_LET(daemon, client::locate(client::autostart::never));
  daemon.stop_reconnecting();
  return daemon.get<std::vector<api::cluster>>(clusters_target(false, false));
}

} // namespace

completions complete(std::span<const command> all, std::span<const std::string> typed) {
  if (typed.empty())
    return {};
  completions found{.start = typed.back()};
  auto before = typed.first(typed.size() - 1);
  const bool is_help = !before.empty() && before.front() == "help";
  const auto line = look_up(all, before.subspan(is_help ? 1 : 0));
  if (line.is_group && line.rest.empty())
    offer_commands(found, all, line.prefix);
  if (is_help)
    return found;
  if (line.chosen != nullptr) {
    offer_arguments(found, *line.chosen, line.rest);
  } else if (line.rest.empty() && found.start.starts_with('-')) {
    offer(found, "--help", "List the commands");
    if (line.prefix.empty())
      offer(found, "--version", "Print the version");
  }
  return found;
}

void answer_shell(std::span<const std::string> typed) {
  const auto found = complete(all_commands(), typed);
  std::string text = found.source == completion_source::files         ? "files\n"
                     : found.source == completion_source::directories ? "directories\n"
                                                                      : "words\n";
  for (const auto& [word, description] : found.candidates)
    text += fmt::format("{}{}{}\n", word, description.empty() ? "" : "\t", description);
  print(text);
  if (found.source != completion_source::clusters)
    return;

  // bash puts a candidate on the command line as it is, and the daemon may be somebody else's.
  const auto is_plain = [](char c) { return is_letter_or_digit(c) || c == '-' || c == '_' || c == '.'; };
  text.clear();
  for (const auto& cluster : clusters_if_at_hand().value_or(std::vector<api::cluster>{}))
    if (cluster.name.starts_with(found.start) && std::ranges::all_of(cluster.name, is_plain))
      text += fmt::format("{}\t{}\n", cluster.name, printable(cluster.infra));
  print(text);
}

} // namespace aloft::ctl
