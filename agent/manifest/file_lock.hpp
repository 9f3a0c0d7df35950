#pragma once

#include <cerrno>
#include <fcntl.h>
#include <string>
#include <sys/file.h>

#include "os/files.hpp"

namespace aloft::manifest {

/// An open file or directory under flock(2), which keeps out threads and processes alike.
class file_lock {
public:
  static result<file_lock> take(const std::string& path, int operation, int open_flags = O_RDONLY) {
    ALOFT_LET(file, os::open_file(path, open_flags));
    while (::flock(file.get(), operation) != 0)
      if (errno != EINTR)
        return os::fail_with_errno("lock", path);
    return file_lock{std::move(file)};
  }

  file_lock(file_lock&&) = default;
  ~file_lock() {
    // Closing would not do: a process forked meanwhile shares the lock.
    if (file_)
      ::flock(file_.get(), LOCK_UN);
  }

  int get() const { return file_.get(); }

private:
  explicit file_lock(os::descriptor file) : file_{std::move(file)} {}

  os::descriptor file_;
};

} // namespace aloft::manifest
