#include "os/files.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <dirent.h>
#include <fcntl.h>
#include <memory>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::os {

result<descriptor> open_file(const std::string& path, int flags, mode_t mode) {
  descriptor file{::open(path.c_str(), flags | O_CLOEXEC, mode)};
  if (!file)
    return fail_with_errno("open", path);
  return file;
}

result<std::string> read_file(const std::string& path, size_t limit_bytes) {
  ALOFT_LET(file, open_file(path, O_RDONLY));
  std::string contents;
  std::array<char, 16384> buffer;
  while (contents.size() <= limit_bytes) {
    const auto count = read_some(file.get(), buffer);
    if (!count)
      return fail_with_errno("read", path);
    if (*count == 0)
      return contents;
    contents.append(buffer.data(), *count);
  }
  return fail(ec::too_large,
              fmt::format("{} is larger than the limit of {} bytes", quote(path), limit_bytes));
}

result<void> replace_file(const std::string& path, std::string_view contents, durability how, mode_t mode) {
  auto temporary = parent_of(path) + "/.new-XXXXXX";
  const descriptor file{::mkostemp(temporary.data(), O_CLOEXEC)};
  if (!file)
    return fail_with_errno("write", path);
  if (!write_all(file.get(), contents) || ::fchmod(file.get(), mode) != 0 ||
      (how == durability::synced && ::fsync(file.get()) != 0) ||
      ::rename(temporary.c_str(), path.c_str()) != 0) {
    auto error = fail_with_errno("write", path);
    ::unlink(temporary.c_str());
    return error;
  }
  return how == durability::synced ? sync_path(parent_of(path)) : result<void>{};
}

result<void> sync_path(const std::string& path) {
  ALOFT_LET(file, open_file(path, O_RDONLY));
  if (::fsync(file.get()) != 0)
    return fail_with_errno("sync", path);
  return {};
}

result<void> make_directories(const std::string& path, mode_t mode) {
  if (is_directory(path))
    return {};
  if (const auto parent = parent_of(path); parent != path)
    ALOFT_TRY(make_directories(parent, mode));
  if (::mkdir(path.c_str(), mode) != 0 && !(errno == EEXIST && is_directory(path)))
    return fail_with_errno("make the directory", path);
  return {};
}

result<std::vector<directory_item>> read_directory(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory{::opendir(path.c_str()), ::closedir};
  std::vector<directory_item> items;
  while (directory) {
    errno = 0;
    const dirent* item = ::readdir(directory.get());
    if (item == nullptr)
      break;
    if (const std::string_view name = item->d_name; name != "." && name != "..")
      items.push_back({std::string{name}, item->d_type == DT_REG});
  }
  if (errno != 0)
    return fail_with_errno("list", path);
  return items;
}

result<std::vector<std::string>> list_directory(const std::string& path) {
  ALOFT_LET(items, read_directory(path));
  std::vector<std::string> names;
  names.reserve(items.size());
  for (auto& item : items)
    names.push_back(std::move(item.name));
  return names;
}

namespace {

/// Before Linux 5.8, only a mount of another device can be told.
bool is_mount_point(const std::string& directory, dev_t device) {
  if (struct statx status{}; ::statx(AT_FDCWD, directory.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
                             (status.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT) != 0)
    return (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  struct stat parent{};
  return ::stat(parent_of(directory).c_str(), &parent) == 0 && parent.st_dev != device;
}

} // namespace

result<void> remove_tree(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0)
    return errno == ENOENT || errno == ENOTDIR ? result<void>{} : fail_with_errno("remove", path);
  if (S_ISDIR(status.st_mode)) {
    if (is_mount_point(path, status.st_dev))
      return fail(ec::conflict, fmt::format("cannot remove {}: something is mounted there", quote(path)),
                  "unmount it");
    if ((status.st_mode & S_IRWXU) != S_IRWXU)
      ::chmod(path.c_str(), S_IRWXU);
    ALOFT_LET(names, list_directory(path));
    for (const auto& name : names)
      ALOFT_TRY(remove_tree(path + '/' + name));
  }
  if (::remove(path.c_str()) != 0 && errno != ENOENT)
    return fail_with_errno("remove", path);
  return {};
}

bool exists(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0;
}

bool is_directory(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::string parent_of(std::string_view path) {
  const auto slash = path.rfind('/');
  if (slash == std::string_view::npos)
    return ".";
  return std::string{path.substr(0, slash == 0 ? 1 : slash)};
}

result<std::uint64_t> free_bytes(const std::string& path) {
  struct statvfs status{};
  if (::statvfs(path.c_str(), &status) != 0)
    return fail_with_errno("measure the free space of", path);
  return std::uint64_t{status.f_bavail} * status.f_frsize;
}

} // namespace aloft::os
