#include "ctl/arguments.hpp"

#include <algorithm>
#include <utility>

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

const option* awaiting_value(std::span<const option> options, std::string_view word) {
  const auto with_value = [&](auto found) {
    return found == options.end() || found->value.empty() ? nullptr : &*found;
  };
  if (word.starts_with("--"))
    return with_value(std::ranges::find(options, word.substr(2), &option::name));
  for (size_t i = 1; i < word.size(); ++i)
    if (const auto* flag = with_value(std::ranges::find(options, word[i], &option::letter)))
      return i + 1 == word.size() ? flag : nullptr;
  return nullptr;
}

std::span<const placed_flag> line_shape::flags_after(size_t word) const {
  return {std::ranges::upper_bound(flags, word, {}, &placed_flag::words_before), flags.end()};
}

line_shape shape_of_line(std::span<const option> options, std::span<const std::string> typed) {
  line_shape line;
  for (size_t position = 0; position < typed.size(); ++position) {
    const auto& word = typed[position];
    if (std::exchange(line.awaited, nullptr) != nullptr)
      continue;
    if (line.flags_ended || word.size() < 2 || word[0] != '-') {
      ++line.word_count;
    } else if (word == "--") {
      line.flags_ended = true;
    } else {
      line.flags.push_back({word, position, line.word_count});
      line.awaited = awaiting_value(options, word);
    }
  }
  return line;
}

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

  arguments parsed{.shape = shape_of_line(options, typed)};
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
