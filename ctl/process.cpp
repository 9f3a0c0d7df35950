#include "ctl/process.hpp"

#include <array>
#include <unistd.h>

#include <climits>

namespace aloft::ctl {

result<pid_t> spawn(const program& what) {
  return os::spawn({.words = what.words,
                    .environment = what.environment,
                    .input = what.input,
                    .output = what.output,
                    .errors = what.output,
                    .has_own_session = what.detached,
                    .directory = what.detached ? "/" : ""});
}

std::string absolute_path(const std::string& path) {
  std::array<char, PATH_MAX> directory;
  if (path.starts_with('/') || ::getcwd(directory.data(), directory.size()) == nullptr)
    return path;
  return directory.data() + ('/' + path);
}

} // namespace aloft::ctl
