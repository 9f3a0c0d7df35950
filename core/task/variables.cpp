// A task's envs and secrets, their substitution, and env files. No message here shows a value, nor a name
// that is malformed among secrets, since that is often a value in the wrong place.
#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "core/task/sections.hpp"
#include "core/task/values.hpp"
#include "core/yaml/parse.hpp"

namespace aloft {
namespace {

using yaml::kind;
using yaml::node;
using yaml::refuse;

/// Linux starts no program with a longer `NAME=value`.
constexpr size_t longest_variable = 128 * 1024 - 1;
/// Nor, as it is usually set up, with more in all.
constexpr size_t largest_environment = size_t{2} << 20;
/// How much text substitution may add to a file.
constexpr size_t substitution_budget = size_t{1} << 20;
constexpr std::string_view reference_prefix = "secrets:";
constexpr const char* name_rule = "a name has letters, digits and _, and does not start with a digit";

std::string_view leading_name(std::string_view text) {
  const auto end = std::ranges::find_if_not(text, [](char c) { return is_letter_or_digit(c) || c == '_'; });
  return text.empty() || is_digit(text.front()) ? std::string_view{} : std::string_view{text.begin(), end};
}

bool is_name(std::string_view text) {
  return !text.empty() && leading_name(text) == text;
}

/// One pass. `value_of` yields null for a name that is to stay. Nothing comes back once the budget is spent.
template <class Lookup>
std::optional<std::string> expand(std::string_view text, bool needs_braces, size_t& budget, Lookup value_of) {
  std::string out;
  for (auto at = text.find('$'); at != std::string_view::npos; at = text.find('$')) {
    out += text.substr(0, at);
    text.remove_prefix(at + 1);
    const bool braced = text.starts_with('{');
    const auto name = leading_name(text.substr(braced ? 1 : 0));
    const bool complete = braced ? text.substr(1 + name.size()).starts_with('}') : !needs_braces;
    const std::string* value = complete && !name.empty() ? value_of(std::string{name}) : nullptr;
    if (!value) {
      out += '$';
      continue;
    }
    if (value->size() > budget)
      return std::nullopt;
    budget -= value->size();
    out += *value;
    text.remove_prefix(name.size() + (braced ? 2 : 0));
  }
  return out += text;
}

const std::string* value_in(const variables& all, const std::string& name) {
  const auto found = all.find(name);
  return found == all.end() ? nullptr : &found->second;
}

struct substitution {
  const task& source;
  const std::set<std::string>& unset;
  size_t budget = substitution_budget;
  std::set<std::string> used_secrets;

  result<void> apply(node& value) {
    if (value.is(kind::string) && value.text.contains('$')) {
      auto expanded = expand(value.text, false, budget, [&](const std::string& name) {
        value.incomplete = value.incomplete || unset.contains(name);
        const auto* secret = value_in(source.secrets, name);
        if (secret)
          used_secrets.insert(name);
        return secret ? secret : value_in(source.envs, name);
      });
      if (!expanded)
        return refuse(value.at, "substituting variables adds more than 1 MiB");
      value.written = std::exchange(value.text, std::move(*expanded));
    }
    for (auto& item : value.items)
      ALOFT_TRY(apply(item));
    for (auto& entry : value.members) {
      ALOFT_TRY(apply(entry.key));
      ALOFT_TRY(apply(entry.value));
    }
    return {};
  }
};

result<void> check_variable(const std::string& name, std::string_view value, const yaml::position& at) {
  if (value.contains('\0'))
    return refuse(at, fmt::format("the value of {} holds a NUL byte", name),
                  "encode it, for example in base64");
  if (name.size() + 1 + value.size() > longest_variable)
    return refuse(at, fmt::format("the value of {} is longer than 128 KiB", name),
                  "pass it as a file in file_mounts");
  return {};
}

size_t size_of(const variables& all) {
  size_t bytes = 0;
  for (const auto& [name, value] : all)
    bytes += name.size() + value.size() + 2;
  return bytes;
}

/// One of the two sections, and the flag that overrides it.
struct variable_kind {
  std::string_view section;
  std::string_view flag;
  bool secret;
};

std::unexpected<failure> bad_name(const variable_kind& which, const node& name) {
  return refuse(
      name.at,
      which.secret ? "a secret's name is not valid" : fmt::format("{} cannot name a variable", name.shown()),
      name_rule);
}

/// Yields the names that are required and have no value.
result<std::vector<node>> read_section(const variable_kind& which, const node& section,
                                       const variables& overrides, variables& out) {
  std::vector<node> required;
  for (const auto& [key, value] : section.members) {
    if (which.secret && key.text.starts_with(reference_prefix))
      continue;
    if (!is_name(key.text))
      return bad_name(which, key);
    if (overrides.contains(key.text))
      continue;
    if (!value) {
      required.push_back(key);
      continue;
    }
    ALOFT_TRY(check_variable(key.text, out[key.text] = python_text(value), value.at));
  }
  const auto at = yaml::position::of(which.flag);
  for (const auto& [name, value] : overrides) {
    if (!is_name(name))
      return bad_name(which, yaml::string_node(name, at));
    ALOFT_TRY(check_variable(name, value, at));
    out[name] = value;
  }
  return required;
}

result<void> read_stored_secrets(const node& document, task& out, gap_report& report) {
  const auto add = [&](std::string_view name, const node& options, const yaml::position& at) {
    out.stored_secrets.push_back({std::string{name}, options["mount_path"].string()});
    report.uses("task.stored_secret", at);
  };
  for (const auto& item : document["secrets"].items) {
    if (!item.text.starts_with(reference_prefix))
      return refuse(item.at, "a list under secrets holds only references, such as secrets:NAME",
                    "write a map of names to values");
    add(item.text.substr(reference_prefix.size()), {}, item.at);
  }
  for (const auto& [key, value] : document["secrets"].members) {
    if (!key.text.starts_with(reference_prefix))
      continue;
    if (value)
      return refuse(key.at, "a reference to a stored secret cannot have a value");
    add(key.text.substr(reference_prefix.size()), {}, key.at);
  }
  for (const auto& item : document["managed_secrets"].items) {
    if (item.is(kind::string))
      add(item.text, {}, item.at);
    for (const auto& [name, options] : item.members)
      add(name.text, options, name.at);
  }
  return {};
}

result<void> check_registry_login(const node& document, const task& out, const std::set<std::string>& unset) {
  std::optional<yaml::position> at;
  std::string missing;
  for (const std::string name :
       {"SKYPILOT_DOCKER_USERNAME", "SKYPILOT_DOCKER_PASSWORD", "SKYPILOT_DOCKER_SERVER"}) {
    const bool secret = out.secrets.contains(name) || document["secrets"].find(name);
    const auto* written = document[secret ? "secrets" : "envs"].find(name);
    if (!secret && !out.envs.contains(name) && !unset.contains(name))
      missing = name;
    else if (!at)
      at = written ? written->key.at : yaml::position::of(secret ? "--secret" : "--env");
  }
  if (at && !missing.empty())
    return refuse(*at, fmt::format("a login to a registry also needs {}", missing));

  return {};
}

/// The value that starts `rest`, which is left at the end of the value's last line.
std::optional<std::string> take_env_value(std::string_view& rest) {
  const auto take_line = [&] {
    const auto line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size());
    return line;
  };
  const auto start = std::min(rest.find_first_not_of(" \t"), rest.size());
  const char mark = start < rest.size() ? rest[start] : '\n';
  if (mark != '"' && mark != '\'') {
    const auto line = take_line();
    return std::string{trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))))};
  }
  const std::string_view escapes = mark == '"' ? "\\'\"abfnrtv" : "\\'";
  constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
  std::string value;
  for (size_t i = start + 1; i < rest.size(); ++i) {
    if (rest[i] == mark) {
      rest.remove_prefix(i + 1);
      const auto after = trim(take_line());
      return after.empty() || after.starts_with('#') ? std::optional{value} : std::nullopt;
    }
    const bool escaped = rest[i] == '\\' && i + 1 < rest.size() && escapes.contains(rest[i + 1]);
    value += escaped ? meanings[escapes.find(rest[++i])] : rest[i];
  }
  return std::nullopt;
}

} // namespace

result<void> resolve_variables(node& document, const task_input& input, purpose use, task& out,
                               gap_report& report) {
  std::set<std::string> unset;
  for (const auto& which :
       {variable_kind{"secrets", "--secret", true}, variable_kind{"envs", "--env", false}}) {
    ALOFT_LET(required,
              read_section(which, document[which.section], which.secret ? input.secrets : input.envs,
                           which.secret ? out.secrets : out.envs));
    for (const auto& key : required) {
      if (out.secrets.contains(key.text))
        continue;
      const auto message = fmt::format("{}.{} has no value", which.section, key.text);
      auto hint = which.secret ? fmt::format("export {0} and pass --secret {0}", key.text)
                               : fmt::format("pass --env {}=VALUE", key.text);
      hint += ", or write \"\" for an empty one";
      if (use != purpose::validate)
        return refuse(key.at, message, std::move(hint));
      report.notice(key.at, message, std::move(hint));
      unset.insert(key.text);
    }
  }
  for (const auto& [name, value] : input.envs)
    if (out.secrets.contains(name) && !input.secrets.contains(name))
      report.notice(document["secrets"].at,
                    fmt::format("--env {} has no effect, because the secret {} hides it", name, name),
                    fmt::format("pass --secret {} instead", name));
  std::erase_if(out.envs, [&](const auto& env) { return out.secrets.contains(env.first); });
  if (size_of(out.envs) + size_of(out.secrets) > largest_environment)
    return refuse(document.at, "the variables and secrets hold more than 2 MiB in all",
                  "pass large values as files in file_mounts");
  ALOFT_TRY(read_stored_secrets(document, out, report));
  ALOFT_TRY(check_registry_login(document, out, unset));

  substitution filler{out, unset};
  bool workdir_is_secret = false;
  for (auto& [key, value] : document.members) {
    if (key.text == "file_mounts" || key.text == "workdir" || key.text == "volumes" || key.text == "service")
      ALOFT_TRY(filler.apply(value));
    const auto used = std::exchange(filler.used_secrets, {});
    workdir_is_secret = workdir_is_secret || (key.text == "workdir" && !used.empty());
    // No message or record has a service's fields, nor the credentials in a repository's URL.
    if (used.empty() || key.text == "service" || (key.text == "workdir" && !value.is(kind::string)))
      continue;
    for (const auto& name : used)
      add_secret(out.secrets_in_paths, out.secrets.at(name));
    if (key.text == "workdir")
      continue;
    report.notice(
        key.at,
        fmt::format("a secret is substituted into {}, so nodes and the provider will show it", key.text),
        "aloft itself hides it; to keep it from the others too, use it in setup or run instead");
  }
  if (const auto& url = document["workdir"]["url"]) {
    // A URL such as https://$TOKEN@host/repository must not be stored in the clear.
    const bool secret = workdir_is_secret || out.secrets.contains("GIT_URL");
    out.envs.erase("GIT_URL");
    (secret ? out.secrets : out.envs)["GIT_URL"] = url.text;
  }
  return {};
}

result<variables> parse_env_file(const source_file& file) {
  ALOFT_LET(text, yaml::decode(file));
  auto at = yaml::position::of(file.name);
  at.line = at.column = 1;
  variables out;
  size_t budget = substitution_budget;
  for (std::string_view rest = text; !rest.empty();) {
    const auto before = rest;
    const auto line = rest.substr(0, rest.find('\n'));
    if (trim(line).empty() || trim(line).starts_with('#')) {
      rest.remove_prefix(line.size());
    } else {
      if (!line.contains('='))
        return refuse(at, "the line has no \"=\"", "write NAME=value");
      auto name = trim(line.substr(0, line.find('=')));
      if (name.starts_with("export ") || name.starts_with("export\t"))
        name = trim(name.substr(name.find_first_of(" \t")));
      if (!is_name(name))
        return refuse(at, "the variable's name is not valid", name_rule);
      rest.remove_prefix(line.find('=') + 1);
      const bool literal = trim(line.substr(line.find('=') + 1)).starts_with('\'');
      auto value = take_env_value(rest);
      if (!value)
        return refuse(at, fmt::format("the value of {} does not end with its closing quote", name));
      if (!literal)
        value = expand(*value, true, budget, [&](const std::string& other) { return value_in(out, other); });
      if (!value)
        return refuse(at, "substituting variables adds more than 1 MiB");
      out[std::string{name}] = std::move(*value);
    }
    rest.remove_prefix(rest.empty() ? 0 : 1);
    at.line += static_cast<int>(std::ranges::count(before.substr(0, before.size() - rest.size()), '\n'));
  }
  return out;
}

} // namespace aloft
