#include "os/ssh_files.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/files.hpp"

namespace aloft::os {

result<void> check_path_for_ssh(std::string_view path) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  if (std::ranges::any_of(path, is_control) || path.contains('\\') || path.contains("${"))
    return fail(ec::unsupported, fmt::format("OpenSSH's files cannot name the path {}", quote(path)),
                "use one with no control character, backslash or \"${\"");
  return {};
}

std::string without_ssh_tokens(std::string_view text) {
  std::string out;
  for (const char c : text)
    out.append(c == '%' ? 2 : 1, c);
  return out;
}

std::string ssh_path_word(std::string_view path) {
  std::string word = "\"";
  for (const char c : without_ssh_tokens(path))
    word.append(c == '"' ? "\\" : "").push_back(c);
  return word + '"';
}

std::string ssh_include_line(std::string_view path, std::string_view rest) {
  // Only newer versions expand `%` here, so no escape suits them all, but a wildcard does.
  std::string pattern{path};
  std::ranges::replace_if(pattern, [](char c) { return std::string_view{"%\"*["}.contains(c); }, '?');
  return fmt::format("Include \"{}{}\"", pattern, rest);
}

result<bool> prepend_to_ssh_config(const std::string& config, const std::string& line) {
  if (!exists(config)) {
    ALOFT_TRY(make_directories(parent_of(config)));
    ALOFT_TRY(replace_file(config, line + '\n', durability::synced));
    return true;
  }
  // A link into a repository of dotfiles stays a link.
  std::array<char, PATH_MAX> file{};
  struct stat status{};
  if (::realpath(config.c_str(), file.data()) == nullptr || ::stat(file.data(), &status) != 0)
    return fail_with_errno("find", config);
  ALOFT_LET(contents, read_file(file.data()));
  if (std::ranges::any_of(split(contents, '\n'), [&](std::string_view each) { return trim(each) == line; }))
    return false;
  if (!S_ISREG(status.st_mode) || status.st_uid != ::geteuid())
    return fail(ec::forbidden, fmt::format("{} is not a file of this user's", quote(config)));
  // ssh refuses a file that others may write.
  ALOFT_TRY(replace_file(file.data(), line + "\n\n" + contents, durability::synced, status.st_mode & 0644));
  return true;
}

} // namespace aloft::os
