#include "agent/manifest/make_target.hpp"

#include <cerrno>
#include <fcntl.h>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "os/process.hpp"

namespace aloft::manifest {
namespace {

result<void> check_writable(const std::string& directory) {
  if (::faccessat(AT_FDCWD, directory.c_str(), W_OK | X_OK, AT_EACCESS) != 0)
    return os::fail_with_errno("write in", directory);
  return {};
}

bool is_empty_directory(const std::string& path) {
  const auto names = os::list_directory(path);
  return names && names->empty();
}

bool runs_successfully(std::vector<std::string> arguments) {
  const auto child = os::spawn({.words = std::move(arguments)});
  return child && os::wait_for_exit(*child) == 0;
}

bool make_with_sudo(const std::string& path, bool is_one_file) {
  const auto user = std::to_string(::geteuid());
  const auto group = std::to_string(::getegid());
  if (is_one_file)
    return runs_successfully({"sudo", "-n", "install", "-o", user, "-g", group, "-D", "/dev/null", path});
  return runs_successfully({"sudo", "-n", "install", "-o", user, "-g", group, "-d", path});
}

} // namespace

result<void> make_target(const destination& target, bool is_one_file) {
  // What has contents may need no change, or take it in place or further down.
  if (os::exists(target.path) && !is_empty_directory(target.path))
    return {};
  const auto directory = is_one_file ? os::parent_of(target.path) : target.path;
  auto made = os::make_directories(directory, 0755);
  if (made)
    made = check_writable(directory);
  if (made || made.error().code != ec::forbidden || !target.outside_home)
    return made;
  if (make_with_sudo(target.path, is_one_file))
    return {};
  return fail(ec::forbidden, fmt::format("{}, and sudo is missing or could not make {}", made.error().message,
                                         quote(target.path)));
}

} // namespace aloft::manifest
