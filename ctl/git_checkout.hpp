#pragma once

#include <memory>
#include <string>
#include <sys/types.h>

#include "core/task/task.hpp"
#include "os/descriptor.hpp"

namespace aloft::ctl {

/// A repository at one ref, in a temporary directory that goes with this object, or with the process.
class git_checkout {
public:
  /// Runs the system's git, with GIT_TOKEN and GIT_SSH_KEY_PATH if they are set. Neither ends up in an
  /// argument or in the checkout.
  static result<std::unique_ptr<git_checkout>> fetch(const git_source& source);

  git_checkout() = default;
  git_checkout(const git_checkout&) = delete;
  ~git_checkout();

  std::string path() const { return directory_ + "/checkout"; }
  /// One of GIT_BRANCH, GIT_TAG and GIT_COMMIT_HASH.
  const variables& envs() const { return envs_; }

private:
  result<void> make_directory();
  result<void> check_out(const std::string& url, const std::string& ref);

  std::string directory_;
  variables envs_;
  /// The cleaner removes the directory when this pipe closes.
  os::descriptor lifeline_;
  pid_t cleaner_ = 0;
};

/// `url` without the user and password of an HTTP address.
std::string without_credentials(const std::string& url);

} // namespace aloft::ctl
