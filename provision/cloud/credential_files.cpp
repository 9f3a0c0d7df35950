#include "provision/cloud/credential_files.hpp"

#include <algorithm>

#include "core/base/text.hpp"
#include "core/yaml/parse.hpp"
#include "core/yaml/to_json.hpp"
#include "os/files.hpp"
#include "os/system.hpp"

namespace aloft::cloud {
namespace {

std::string_view unquoted(std::string_view value) {
  if (!value.starts_with('"') && !value.starts_with('\''))
    return value;
  const auto end = value.find(value.front(), 1);
  return end == std::string_view::npos ? value : value.substr(1, end - 1);
}

} // namespace

result<std::optional<std::string>> read_credential_file(const std::string& path) {
  const auto whole_path = os::expand_home(path);
  if (!os::exists(whole_path))
    return std::nullopt;
  auto text = os::read_file(whole_path);
  if (!text)
    return fail({ec::forbidden, text.error().message, "let the daemon's user read it", reach::account});
  auto decoded = yaml::decode({whole_path, std::move(*text)});
  if (!decoded)
    return fail({ec::forbidden, decoded.error().message, decoded.error().hint, reach::account});
  return std::move(*decoded);
}

std::optional<std::string> setting_in(std::string_view text, std::string_view section, std::string_view key) {
  std::string_view current;
  for (auto line : split(text, '\n')) {
    line = trim(line);
    const auto equals = line.find('=');
    if (line.starts_with('[') && line.contains(']'))
      current = unquoted(trim(line.substr(1, line.find(']') - 1)));
    else if (current == section && equals != std::string_view::npos &&
             equals_ignoring_case(trim(line.substr(0, equals)), key))
      return std::string{unquoted(trim(line.substr(equals + 1)))};
  }
  return std::nullopt;
}

result<json_value> yaml_tree(const std::string& path, const std::string& text) {
  ALOFT_LET(converted, yaml_to_json({path, text}));
  return json_value::parse(converted.text);
}

bool fits_a_header(std::string_view secret) {
  return !secret.empty() && std::ranges::all_of(secret, [](char c) { return c > ' ' && c <= '~'; });
}

} // namespace aloft::cloud
