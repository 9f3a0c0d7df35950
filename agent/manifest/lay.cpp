#include "agent/manifest/lay.hpp"

#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <set>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <utility>

#include <fmt/core.h>

#include "agent/manifest/file_hashes.hpp"
#include "agent/manifest/make_target.hpp"
#include "agent/manifest/parallel.hpp"
#include "agent/manifest/target_record.hpp"
#include "core/base/text.hpp"
#include "os/system.hpp"

namespace aloft::manifest {
namespace {

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 ? std::optional{status} : std::nullopt;
}

bool links_to(const std::string& path, const std::string& expected) {
  std::string found(expected.size() + 1, '\0');
  const auto length = ::readlink(path.c_str(), found.data(), found.size());
  return length == std::ssize(expected) && found.starts_with(expected);
}

/// The devices of the buckets that are mounted, each as `major:minor`.
std::set<std::string> devices_of_buckets() {
  std::set<std::string> devices;
  const auto mounts = os::read_file("/proc/self/mountinfo").value_or("");
  for (const auto line : split(mounts, '\n'))
    if (line.contains(" - fuse.rclone "))
      devices.emplace(split(line, ' ').at(2));
  return devices;
}

/// Keeps what a job made where the upload needs something of another kind.
result<void> move_aside(const std::string& path) {
  // A name holds 255 bytes.
  const auto stem = path.substr(0, path.rfind('/') + 1 + 230) + ".displaced";
  auto aside = stem;
  for (int number = 2; os::exists(aside); ++number)
    aside = fmt::format("{}.{}", stem, number);
  if (::rename(path.c_str(), aside.c_str()) != 0)
    return os::fail_with_errno("move aside", path);
  return {};
}

/// Python trusts its compiled copy of a module while the source keeps its size and its time in seconds.
void set_time_apart(int file, const struct stat& replaced) {
  struct stat status{};
  if (::fstat(file, &status) != 0 || status.st_size != replaced.st_size)
    return;
  const auto ahead = replaced.st_mtim.tv_sec - status.st_mtim.tv_sec;
  if (ahead < 0 || ahead > 60)
    return;
  const timespec times[] = {{0, UTIME_OMIT}, {replaced.st_mtim.tv_sec + 1, 0}};
  ::futimens(file, times);
}

/// One run of lay_files. It removes what is stale, finds what differs, records that, and only then writes,
/// so the record covers all that we brought wherever a crash falls.
class laying {
public:
  laying(const blob_directory& blobs, const listing& files, const destination& target, target_record record)
      : blobs_{blobs},
        files_{files},
        target_{target},
        record_{std::move(record)},
        hashes_{target.hashes_file},
        // Nodes can share a target, on one machine or on a volume, so each has its own name for unfinished
        // files.
        scratch_name_{
            ".aloft-" +
            hash_of(os::environment_variable("ALOFT_NODE").value_or("") + target.record_file).substr(0, 12)} {
  }

  result<void> run(const std::string& manifest) {
    is_unsaved_ = std::exchange(record_.manifest, manifest) != manifest;
    ALOFT_TRY(check_target());
    ALOFT_TRY(remove_stale());
    ALOFT_TRY(prepare_target());
    const auto changes = find_changes();
    if (const auto whole = check_cache_has(changes); !whole) {
      ALOFT_TRY(save_record());
      return whole;
    }

    std::set<std::string> scratch_files;
    for (const auto& item : changes.entries) {
      claim(item.path, item.kind);
      if (!item.path.empty())
        scratch_files.insert(scratch_beside(item.path));
    }
    for (const auto& path : scratch_files)
      record_.brought.emplace(path, entry_kind::file);
    ALOFT_TRY(save_record());

    for (const auto& item : changes.entries)
      ALOFT_TRY(put(item));
    for (const auto& path : scratch_files)
      disclaim(path);
    hashes_.save();
    return save_record();
  }

private:
  std::string full(const std::string& path) const {
    return path.empty() ? target_.path : target_.path + '/' + path;
  }

  std::string scratch_beside(const std::string& path) const {
    return path.substr(0, path.rfind('/') + 1) + scratch_name_;
  }

  void claim(const std::string& path, entry_kind kind) {
    record_.brought.insert_or_assign(path, kind);
    is_unsaved_ = true;
  }

  void disclaim(const std::string& path) {
    record_.brought.erase(path);
    is_unsaved_ = true;
  }

  result<void> save_record() {
    return std::exchange(is_unsaved_, false) ? record_.save(target_.record_file) : result<void>{};
  }

  /// The target could be any path of the machine, so unlike a path inside it, it is moved only if it is ours.
  result<void> check_target() const {
    const bool is_directory = os::is_directory(target_.path);
    if (!os::exists(target_.path) || is_directory != files_.is_one_file() || record_.brought.contains(""))
      return {};
    if (is_directory)
      return fail(ec::conflict,
                  fmt::format("cannot copy a file to {}: it is a directory", quote(target_.path)),
                  "end the target with the file's own name");
    return fail(ec::conflict,
                fmt::format("cannot copy a directory to {}: something else is there", quote(target_.path)),
                "choose another target, or remove what is there");
  }

  result<void> prepare_target() {
    directories_.clear();
    if (files_.is_one_file())
      return make_target(target_, true);
    if (!os::is_directory(target_.path)) {
      if (os::exists(target_.path))
        ALOFT_TRY(move_aside(target_.path));
      claim("", entry_kind::directory);
    }
    return make_target(target_, false);
  }

  /// Whether `path` is a directory that is reached through no link. The target itself may be a link.
  bool can_enter(std::string_view path) {
    if (const auto known = directories_.find(path); known != directories_.end())
      return known->second;
    const std::string name{path};
    if (name.empty())
      return directories_[name] = os::is_directory(target_.path);
    const auto status = can_enter(directory_of(path)) ? status_of(full(name)) : std::nullopt;
    const bool is_directory = status && S_ISDIR(status->st_mode);
    if (is_directory && (status->st_mode & S_IRWXU) != S_IRWXU && record_.brought.contains(path))
      ::chmod(full(name).c_str(), (status->st_mode & 07777) | S_IRWXU);
    return directories_[name] = is_directory;
  }

  bool can_reach(std::string_view path) { return path.empty() || can_enter(directory_of(path)); }

  /// What we brought, and the upload lacks.
  std::vector<std::pair<std::string, entry_kind>> find_stale() const {
    std::vector<std::pair<std::string, entry_kind>> stale;
    // Both are sorted by path.
    auto item = files_.entries.begin();
    for (const auto& [path, kind] : record_.brought) {
      while (item != files_.entries.end() && item->path < path)
        ++item;
      const bool is_wanted = path.empty() && !files_.is_one_file()
                                 ? kind == entry_kind::directory
                                 : item != files_.entries.end() && item->path == path && item->kind == kind;
      if (!is_wanted)
        stale.emplace_back(path, kind);
    }
    return stale;
  }

  bool is_in_a_bucket(const struct stat& status) {
    if (!bucket_devices_)
      bucket_devices_ = devices_of_buckets();
    return bucket_devices_->contains(fmt::format("{}:{}", major(status.st_dev), minor(status.st_dev)));
  }

  result<void> remove_stale() {
    const auto stale = find_stale();
    // Backwards, so that a directory comes after what it holds.
    for (auto it = stale.rbegin(); it != stale.rend(); ++it) {
      const auto& [path, kind] = *it;
      const auto status = can_reach(path) ? status_of(full(path)) : std::nullopt;
      // What has our file's name in a bucket that was mounted since is not our file.
      const bool is_ours = status && !is_in_a_bucket(*status) &&
                           (kind == entry_kind::directory ? S_ISDIR(status->st_mode)
                            : kind == entry_kind::link    ? S_ISLNK(status->st_mode)
                                                          : S_ISREG(status->st_mode));
      // A directory with a job's files in it stays, and so does a mount point.
      if (is_ours && ::remove(full(path).c_str()) != 0 && errno != ENOTEMPTY && errno != EEXIST &&
          errno != EBUSY && errno != ENOENT)
        return os::fail_with_errno("remove", full(path));
      disclaim(path);
    }
    return {};
  }

  listing find_changes() {
    const auto& entries = files_.entries;
    enum class verdict : char { differs, in_place, to_compare };
    std::vector<verdict> verdicts;
    verdicts.reserve(entries.size());
    // In order, since a directory's mode may have to be mended before what it holds can be seen.
    for (const auto& item : entries) {
      if (!can_reach(item.path))
        verdicts.push_back(verdict::differs);
      else if (item.kind == entry_kind::file)
        verdicts.push_back(verdict::to_compare);
      else
        verdicts.push_back(is_in_place(item) ? verdict::in_place : verdict::differs);
    }
    for_each_in_parallel(entries.size(), [&](size_t i) {
      if (verdicts[i] == verdict::to_compare && is_in_place(entries[i]))
        verdicts[i] = verdict::in_place;
    });
    listing changes;
    for (size_t i = 0; i < entries.size(); ++i)
      if (verdicts[i] != verdict::in_place)
        changes.entries.push_back(entries[i]);
    return changes;
  }

  result<void> check_cache_has(const listing& changes) const {
    const auto sizes = blobs_.sizes_of(changes.hashes());
    for (size_t i = 0; const auto& item : changes.entries)
      if (sizes[i++] != item.size_bytes && item.kind == entry_kind::file)
        return fail(ec::not_found, "the node lacks the contents of " + quote(full(item.path)),
                    "run the job again");
    return {};
  }

  /// Mends a wrong mode on the way. What is right already does not become ours: it may be the user's
  /// original, if the node is the machine that the files came from. Its directory must be one that can be
  /// entered.
  bool is_in_place(const entry& item) {
    const auto path = full(item.path);
    const auto status = status_of(path);
    if (!status)
      return false;
    if (item.kind == entry_kind::link)
      return links_to(path, item.link_target);
    if (item.kind == entry_kind::directory) {
      if (!S_ISDIR(status->st_mode))
        return false;
      if (record_.brought.contains(item.path) && (status->st_mode & 0777) != (item.mode | S_IRWXU))
        ::chmod(path.c_str(), item.mode | S_IRWXU);
      return true;
    }
    if (!S_ISREG(status->st_mode) || static_cast<std::uint64_t>(status->st_size) != item.size_bytes)
      return false;
    const auto contents = hashes_.digest_of(path, *status);
    if (!contents || contents->hash != item.hash)
      return false;
    return (status->st_mode & 0777) == item.mode || ::chmod(path.c_str(), item.mode) == 0;
  }

  result<void> put(const entry& item) const {
    const auto path = full(item.path);
    auto status = status_of(path);
    const bool is_directory = item.kind == entry_kind::directory;
    if (status && S_ISDIR(status->st_mode) != is_directory) {
      if (is_directory || ::rmdir(path.c_str()) != 0)
        ALOFT_TRY(move_aside(path));
      status.reset();
    }
    if (is_directory) {
      // The owner keeps all rights, or the next upload could not change what is inside.
      ALOFT_TRY(os::make_directories(path));
      ::chmod(path.c_str(), item.mode | S_IRWXU);
      return {};
    }

    const auto scratch = scratch_beside(path);
    ::unlink(scratch.c_str());
    auto outcome =
        item.kind == entry_kind::link ? put_link(item, path, scratch) : put_file(item, path, scratch, status);
    if (!outcome)
      ::unlink(scratch.c_str());
    return outcome;
  }

  static result<void> put_link(const entry& item, const std::string& path, const std::string& scratch) {
    if (::symlink(item.link_target.c_str(), scratch.c_str()) != 0 ||
        ::rename(scratch.c_str(), path.c_str()) != 0)
      return os::fail_with_errno("make the link", path);
    return {};
  }

  result<void> put_file(const entry& item, const std::string& path, const std::string& scratch,
                        const std::optional<struct stat>& replaced) const {
    const os::descriptor file{::open(scratch.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    if (file) {
      ALOFT_TRY(fill(file.get(), item, replaced));
      if (::rename(scratch.c_str(), path.c_str()) == 0)
        return {};
    }
    // A file that is mounted there, or whose directory is not ours, can only be written where it is.
    const bool is_pinned = errno == EBUSY || errno == EACCES || errno == EPERM || errno == EROFS;
    if (!is_pinned || !replaced || !S_ISREG(replaced->st_mode))
      return os::fail_with_errno("write", path);
    ::unlink(scratch.c_str());
    if ((replaced->st_mode & S_IWUSR) == 0)
      ::chmod(path.c_str(), (replaced->st_mode & 0777) | S_IWUSR);
    ALOFT_LET(pinned, os::open_file(path, O_WRONLY | O_TRUNC | O_NOFOLLOW));
    return fill(pinned.get(), item, replaced);
  }

  result<void> fill(int file, const entry& item, const std::optional<struct stat>& replaced) const {
    const auto blob = blobs_.path_of(item.hash);
    ALOFT_LET(copied, read_hashed(blob, item.size_bytes, [&](std::string_view piece) -> result<void> {
                if (!os::write_all(file, piece))
                  return os::fail_with_errno("write", full(item.path));
                return {};
              }));
    if (copied != digest{item.hash, item.size_bytes}) {
      // The cache is not synced, so a power cut can do this. Once the blob is gone, it will be sent again.
      ::unlink(blob.c_str());
      return fail(ec::not_found, fmt::format("the node's copy of {} was damaged", quote(full(item.path))),
                  "run the job again");
    }
    // A mounted file may be another user's, and then keeps its mode.
    ::fchmod(file, item.mode);
    if (replaced)
      set_time_apart(file, *replaced);
    return {};
  }

  const blob_directory& blobs_;
  const listing& files_;
  const destination& target_;
  target_record record_;
  bool is_unsaved_ = false;
  hash_cache hashes_;
  std::string scratch_name_;
  std::map<std::string, bool, std::less<>> directories_;
  std::optional<std::set<std::string>> bucket_devices_;
};

} // namespace

result<void> lay_files(const blob_directory& blobs, const std::string& manifest, const listing& files,
                       const destination& target) {
  ALOFT_LET(record, target_record::load(target.record_file));
  return laying{blobs, files, target, std::move(record)}.run(manifest);
}

} // namespace aloft::manifest
