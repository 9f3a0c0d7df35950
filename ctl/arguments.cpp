#include "ctl/arguments.hpp"

#include <algorithm>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "core/base/text.hpp"

namespace aloft::ctl {
namespace {

CLI::Option* declare(CLI::App& parser, const option& flag) {
  auto names = "--" + std::string{flag.name};
  if (flag.letter != 0)
    names += {',', '-', flag.letter};
  if (flag.value.empty())
    return parser.add_flag(names)->disable_flag_override();
  return parser.add_option(names)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

/// CLI11 takes its input last word first, and would give `--name=` the next word for its value.
std::vector<std::string> prepare(const std::vector<std::string>& typed) {
  std::vector<std::string> words;
  bool flags_ended = false;
  for (const auto& word : typed) {
    flags_ended |= word == "--";
    if (!flags_ended && word.starts_with("--") && word.find('=') == word.size() - 1)
      words.insert(words.end(), {word.substr(0, word.size() - 1), ""});
    else
      words.push_back(word);
  }
  std::ranges::reverse(words);
  return words;
}

} // namespace

std::vector<std::string> arguments::all(std::string_view name) const {
  const auto found = flags.find(name);
  return found == flags.end() ? std::vector<std::string>{} : found->second;
}

std::optional<std::string> arguments::value(std::string_view name) const {
  const auto found = flags.find(name);
  return found == flags.end() ? std::nullopt : std::optional{found->second.back()};
}

result<arguments> parse_arguments(const std::vector<option>& options, const std::vector<std::string>& typed) {
  CLI::App parser;
  parser.set_help_flag();
  // Words are left over rather than declared, because CLI11 would split `[ -f a,b ]` as a list.
  parser.allow_extras();
  std::vector<std::pair<std::string_view, const CLI::Option*>> declared;
  // Declaring a flag compares it with all others, so only those that may have been typed are declared.
  for (const auto& flag : options) {
    const auto may_name_it = [&](std::string_view word) {
      return word.starts_with("--") ? word.substr(2).starts_with(flag.name)
                                    : word.starts_with('-') && word.contains(flag.letter);
    };
    if (std::ranges::any_of(typed, may_name_it))
      declared.emplace_back(flag.name, declare(parser, flag));
  }
  try {
    parser.parse(prepare(typed));
  } catch (const CLI::ParseError& error) {
    const std::string_view message = error.what();
    if (message.ends_with("missing"))
      return fail(ec::invalid, std::string{message.substr(0, message.find(':'))} + " needs a value");
    return fail(ec::invalid, printable(message));
  }

  arguments parsed{.typed = typed};
  for (const auto& [name, flag] : declared)
    if (flag->count() > 0)
      parsed.flags.emplace(name, flag->results());
  bool flags_ended = false;
  for (auto& word : parser.remaining()) {
    if (flags_ended || word.size() < 2 || word[0] != '-')
      parsed.words.push_back(std::move(word));
    else if (word == "--")
      flags_ended = true;
    else
      return fail(ec::invalid, "unknown flag " + quote(word.substr(0, word.find('='))));
  }
  return parsed;
}

} // namespace aloft::ctl
