#include "agent/node.hpp"

#include <array>
#include <cstdlib>
#include <unistd.h>

#include <climits>

#include "os/files.hpp"
#include "os/system.hpp"

namespace aloft::agent {

result<node> node::open(const std::string& root) {
  ALOFT_TRY(os::make_directories(root));
  std::array<char, PATH_MAX> resolved{};
  if (::realpath(root.c_str(), resolved.data()) == nullptr)
    return os::fail_with_errno("find", root);
  return node{resolved.data()};
}

std::string node::home() const {
  const auto home = os::environment_variable("HOME");
  if (home && home->starts_with('/') && os::is_directory(*home) && ::access(home->c_str(), W_OK | X_OK) == 0)
    return *home;
  return root + "/home";
}

} // namespace aloft::agent
