#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "core/base/ensure.hpp"

namespace aloft::testing {

/// A fresh directory that is removed, with its contents, at the end of the scope.
class temporary_directory {
public:
  temporary_directory() : path_{std::filesystem::temp_directory_path() / "aloft-test-XXXXXX"} {
    ensure(::mkdtemp(path_.data()) != nullptr, "a temporary directory can be made");
  }
  temporary_directory(const temporary_directory&) = delete;
  temporary_directory& operator=(const temporary_directory&) = delete;
  ~temporary_directory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

private:
  std::string path_;
};

} // namespace aloft::testing
