#pragma once

#include <cstdio>
#include <filesystem>
#include <map>
#include <string>
#include <sys/stat.h>

#include <catch2/catch.hpp>

#include "os/files.hpp"
#include "support/temporary_directory.hpp"

namespace aloft::testing {

/// By path: `/` for a directory, `-> target` for a link, and otherwise a file's contents.
using tree = std::map<std::string, std::string>;

template <class T>
T must(result<T> outcome) {
  if (!outcome)
    throw std::runtime_error{outcome.error().message};
  if constexpr (!std::is_void_v<T>)
    return std::move(*outcome);
}

template <class T>
failure failure_of(const result<T>& outcome) {
  if (outcome)
    throw std::runtime_error{"the call succeeded"};
  return outcome.error();
}

/// Writes files in place, as an editor or a job might.
inline void write_tree(const std::string& top, const tree& files) {
  must(os::make_directories(top, 0755));
  for (const auto& [name, contents] : files) {
    const auto path = top + '/' + name;
    must(os::make_directories(contents == "/" ? path : os::parent_of(path), 0755));
    if (contents.starts_with("-> ")) {
      std::filesystem::create_symlink(contents.substr(3), path);
    } else if (contents != "/") {
      std::FILE* file = std::fopen(path.c_str(), "w");
      ensure(file != nullptr, "a test's file can be written");
      std::fwrite(contents.data(), 1, contents.size(), file);
      std::fclose(file);
    }
  }
}

inline tree read_tree(const std::string& top) {
  tree files;
  for (const auto& item : std::filesystem::recursive_directory_iterator{top})
    files[item.path().string().substr(top.size() + 1)] =
        item.is_symlink()     ? "-> " + std::filesystem::read_symlink(item).string()
        : item.is_directory() ? "/"
                              : must(os::read_file(item.path()));
  return files;
}

inline struct stat status_of(const std::string& path) {
  struct stat status{};
  ensure(::lstat(path.c_str(), &status) == 0, "a test's path exists");
  return status;
}

} // namespace aloft::testing

template <>
struct Catch::StringMaker<aloft::testing::tree::value_type> {
  static std::string convert(const aloft::testing::tree::value_type& item) {
    return item.first + ": " + item.second;
  }
};
