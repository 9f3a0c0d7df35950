#pragma once

#include <charconv>
#include <string_view>

/// Keys in JSON text that the scanner has found valid.
namespace aloft::kubernetes {

constexpr bool is_json_space(char c) {
  return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/// The key, as it is spelt, of the bracket that ends `json`. Empty if it has none, or one with a quote in it.
inline std::string_view key_of_last_bracket(std::string_view json) {
  size_t at = json.size() - 1;
  const auto step_back = [&] {
    while (is_json_space(json[--at])) {
    }
    return json[at];
  };
  if (step_back() != ':')
    return {};
  step_back();
  const size_t start = json.rfind('"', at - 1) + 1;
  return json[start - 2] == '\\' ? std::string_view{} : json.substr(start, at - start);
}

/// Whether `key` is `name`, with any of its letters as `\u` escapes.
[[gnu::always_inline]] inline bool spells(std::string_view key, std::string_view name) {
  if (key.size() <= name.size())
    return key == name;
  for (const char letter : name) {
    int code = key.empty() ? 0 : static_cast<unsigned char>(key.front());
    const size_t size = key.starts_with("\\u") ? 6 : 1;
    if (size == 6)
      std::from_chars(key.begin() + 2, key.begin() + 6, code, 16);
    if (code != letter)
      return false;
    key.remove_prefix(size);
  }
  return key.empty();
}

} // namespace aloft::kubernetes
