#pragma once

#include <optional>
#include <string>

#include "core/base/failure.hpp"

namespace aloft::os {

/// The layout of $ALOFT_HOME, on which aloftd and aloftctl must agree.
struct home {
  /// Absolute.
  std::string root;

  /// $ALOFT_HOME, else ~/.aloft. It need not exist.
  static result<home> locate();

  std::string socket() const { return root + "/aloftd.sock"; }
  std::string state() const { return root + "/state"; }
  /// The running daemon holds flock(2) on this file, which contains its process id.
  std::string lock() const { return root + "/aloftd.lock"; }
  /// Where a daemon that aloftctl started writes its log.
  std::string log() const { return root + "/aloftd.log"; }
  /// Its own config.yaml, else SkyPilot's, else nothing.
  std::optional<std::string> config() const;
};

} // namespace aloft::os
