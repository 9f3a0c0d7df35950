#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <sys/types.h>
#include <vector>

#include "os/descriptor.hpp"

/// Blocking file calls whose failures name the path.
namespace aloft::os {

/// open(2), always with O_CLOEXEC.
result<descriptor> open_file(const std::string& path, int flags, mode_t mode = 0600);

/// Fails with `too_large` past `limit_bytes`.
result<std::string> read_file(const std::string& path, size_t limit_bytes = size_t{64} << 20);

enum class durability : bool { cached, synced };

/// Readers, and the machine after a crash if it is `synced`, see the old contents or the new.
result<void> replace_file(const std::string& path, std::string_view contents, durability how,
                          mode_t mode = 0600);

/// Flushes a file, or a directory's entries, to disk.
result<void> sync_path(const std::string& path);

/// Makes `path` and its missing parents.
result<void> make_directories(const std::string& path, mode_t mode = 0700);

struct directory_item {
  std::string name;
  /// Most file systems say so in the listing, which spares a look at it.
  bool is_known_as_file = false;
};

/// In no particular order, without `.` and `..`.
result<std::vector<directory_item>> read_directory(const std::string& path);
/// Only the names.
result<std::vector<std::string>> list_directory(const std::string& path);

/// Follows no link, and opens up read-only directories. What is already gone counts as removed.
result<void> remove_tree(const std::string& path);

/// True also for a link that leads nowhere.
bool exists(const std::string& path);
bool is_directory(const std::string& path);

/// All before the last `/`; `.` if there is none.
std::string parent_of(std::string_view path);

/// What an unprivileged user may still write on the file system of `path`.
result<std::uint64_t> free_bytes(const std::string& path);

} // namespace aloft::os
