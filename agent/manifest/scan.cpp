#include "agent/manifest/scan.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <unistd.h>
#include <unordered_set>

#include <climits>
#include <fmt/core.h>

#include "agent/manifest/file_hashes.hpp"
#include "agent/manifest/ignore_rules.hpp"
#include "agent/manifest/pack.hpp"
#include "agent/manifest/parallel.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"

namespace aloft::manifest {
namespace {

constexpr std::uint64_t large_upload_bytes = 256'000'000;
constexpr size_t pack_piece_bytes = size_t{64} << 10;

result<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  if (::realpath(path.c_str(), resolved.data()) == nullptr)
    return os::fail_with_errno("read", path);
  return resolved.data();
}

bool is_regular_file(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

/// Follows one of the small files in which git names another directory.
std::optional<std::string> follow_pointer(const std::string& file, std::string_view prefix) {
  const auto text = is_regular_file(file) ? os::read_file(file, PATH_MAX).value_or("") : "";
  if (text.empty() || !text.starts_with(prefix))
    return std::nullopt;
  const std::string path{trim(std::string_view{text}.substr(prefix.size()))};
  return path.starts_with('/') ? path : os::parent_of(file) + '/' + path;
}

/// In a submodule or a linked work tree, `.git` is a file that leads to the repository.
std::string exclude_file_of(const std::string& work_tree) {
  const auto own = follow_pointer(work_tree + "/.git", "gitdir:").value_or(work_tree + "/.git");
  return follow_pointer(own + "/commondir", "").value_or(own) + "/info/exclude";
}

/// The ignore files that bear on a directory, as a chain from the strongest to the weakest.
struct rule_chain {
  ignore_rules rules;
  /// How many parts the path of the directory that they are for has.
  size_t depth = 0;
  std::shared_ptr<const rule_chain> weaker;
};
using rules_in_force = std::shared_ptr<const rule_chain>;

result<rules_in_force> with_rules(rules_in_force weaker, const std::string& file, size_t depth,
                                  ignore_rules::dialect spelling) {
  if (!is_regular_file(file))
    return weaker;
  ALOFT_LET(text, os::read_file(file));
  return std::make_shared<const rule_chain>(rule_chain{{text, spelling}, depth, std::move(weaker)});
}

std::string path_under(const std::string& top, const std::string& path) {
  return path.empty() ? top : top + '/' + path;
}

/// It walks the tree, and then looks at all of the files.
class scanner {
public:
  scanner(std::string top, const std::string& cache_directory)
      : found_{.top = std::move(top)},
        hashes_{cache_directory.empty() ? "" : cache_directory + '/' + hash_of(found_.top)} {}

  result<snapshot> run() {
    struct stat status{};
    if (::stat(found_.top.c_str(), &status) != 0)
      return os::fail_with_errno("read", found_.top);
    if (S_ISREG(status.st_mode)) {
      found_.files.entries.emplace_back();
    } else if (S_ISDIR(status.st_mode)) {
      ALOFT_LET(sky_rules, with_rules(nullptr, found_.top + "/.skyignore", 0, ignore_rules::dialect::sky));
      uses_git_rules_ = sky_rules == nullptr;
      ALOFT_TRY(walk("", sky_rules));
    } else {
      return fail(ec::invalid, fmt::format("{} is neither a file nor a directory", quote(found_.top)));
    }
    std::sort(found_.files.entries.begin(), found_.files.entries.end(),
              [](const entry& a, const entry& b) { return a.path < b.path; });
    ALOFT_TRY(describe_files());
    hashes_.save();
    return finish();
  }

private:
  std::string full(const std::string& path) const { return path_under(found_.top, path); }

  result<rules_in_force> add_git_rules(const std::string& directory, rules_in_force rules) const {
    constexpr auto git = ignore_rules::dialect::git;
    if (!uses_git_rules_ || std::find(parts_.begin(), parts_.end(), ".git") != parts_.end())
      return rules;
    // A repository inside another heeds only its own rules.
    if (os::exists(directory + "/.git")) {
      ALOFT_LET(excluded, with_rules(nullptr, exclude_file_of(directory), parts_.size(), git));
      rules = excluded;
    }
    return with_rules(rules, directory + "/.gitignore", parts_.size(), git);
  }

  bool is_ignored(const rules_in_force& rules, bool is_directory) const {
    for (const auto* link = rules.get(); link != nullptr; link = link->weaker.get())
      if (const auto verdict = link->rules.ignores(std::span{parts_}.subspan(link->depth), is_directory))
        return *verdict;
    return false;
  }

  result<void> walk(const std::string& directory, const rules_in_force& inherited) {
    ALOFT_LET(items, os::read_directory(full(directory)));
    ALOFT_LET(rules, add_git_rules(full(directory), inherited));
    for (const auto& [name, is_known_as_file] : items) {
      // Git's rules do not reach into `.git`, where `logs` or `*.pack` would wreck the repository.
      const bool is_exempt = uses_git_rules_ && name == ".git";
      parts_.push_back(name);
      const auto visited = visit(directory.empty() ? name : directory + '/' + name, is_known_as_file,
                                 is_exempt ? nullptr : rules);
      parts_.pop_back();
      // Editors and git make and remove files all the time.
      if (!visited && visited.error().code != ec::not_found)
        return visited;
    }
    return {};
  }

  result<void> visit(const std::string& path, bool is_known_as_file, const rules_in_force& rules) {
    struct stat status{.st_mode = S_IFREG};
    if (!is_known_as_file && ::lstat(full(path).c_str(), &status) != 0)
      return os::fail_with_errno("read", full(path));
    if (is_ignored(rules, S_ISDIR(status.st_mode))) {
      found_.ignored.push_back(path);
      return {};
    }
    if (S_ISREG(status.st_mode)) {
      found_.files.entries.push_back({path});
      return {};
    }
    if (S_ISLNK(status.st_mode))
      return add_link(path);
    if (S_ISDIR(status.st_mode)) {
      found_.files.entries.push_back({path, entry_kind::directory, status.st_mode & 0777});
      return walk(path, rules);
    }
    warn_of_special_file(path);
    return {};
  }

  void warn_of_special_file(const std::string& path) {
    found_.warnings.push_back(
        fmt::format("{} is a socket, pipe or device, and is left out", quote(full(path))));
  }

  /// Leaves it with no hash if it has gone, or is no longer a file.
  result<void> describe(entry& file) {
    const auto path = full(file.path);
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0)
      return os::fail_with_errno("read", path);
    if (!S_ISREG(status.st_mode))
      return fail(ec::not_found, quote(path) + " is no longer a file");
    ALOFT_LET(contents, hashes_.digest_of(path, status));
    file.mode = status.st_mode & 0777;
    file.size_bytes = contents.size_bytes;
    file.hash = std::move(contents.hash);
    return {};
  }

  result<void> describe_files() {
    auto& entries = found_.files.entries;
    result<void> outcome;
    std::atomic<bool> has_failed = false;
    for_each_in_parallel(entries.size(), [&](size_t i) {
      if (entries[i].kind != entry_kind::file || has_failed)
        return;
      const auto described = describe(entries[i]);
      if (!described && (described.error().code != ec::not_found || found_.files.is_one_file()) &&
          !has_failed.exchange(true))
        outcome = described;
    });
    ALOFT_TRY(outcome);
    std::erase_if(entries, [&](const entry& item) {
      const bool is_no_file = item.kind == entry_kind::file && item.hash.empty();
      // A listing calls it a file even when a device is mounted over it.
      if (is_no_file && os::exists(full(item.path)))
        warn_of_special_file(item.path);
      return is_no_file;
    });
    return {};
  }

  result<void> add_link(const std::string& path) {
    std::array<char, PATH_MAX> buffer;
    const auto length = ::readlink(full(path).c_str(), buffer.data(), buffer.size());
    if (length < 0)
      return os::fail_with_errno("read the link", full(path));
    const std::string target{buffer.data(), static_cast<size_t>(length)};
    if (leaves_tree(path, target))
      found_.warnings.push_back(
          fmt::format("{} links to {}, outside the upload: the link is copied, but not what it leads to",
                      quote(full(path)), quote(target)));
    found_.files.entries.push_back({.path = path, .kind = entry_kind::link, .link_target = target});
    return {};
  }

  /// A way out and back in counts too, since the tree has another name on the node.
  bool leaves_tree(const std::string& path, std::string_view target) const {
    if (target.starts_with('/'))
      return true;
    auto depth = std::ssize(parts_) - 1;
    for (const auto part : split(target, '/')) {
      if (part == ".." && --depth < 0)
        return true;
      if (part != ".." && part != "." && !part.empty())
        ++depth;
    }
    const auto resolved = real_path(full(path));
    return resolved && !(*resolved + '/').starts_with(found_.top + '/');
  }

  result<snapshot> finish() {
    std::sort(found_.ignored.begin(), found_.ignored.end());
    std::sort(found_.warnings.begin(), found_.warnings.end());
    found_.manifest = encode(found_.files);
    if (found_.manifest.size() > max_manifest_bytes)
      return fail(ec::too_large,
                  fmt::format("{} holds {} paths, too many to upload", quote(found_.top),
                              found_.files.entries.size()),
                  "list what the task does not need in .skyignore");
    found_.hash = hash_of(found_.manifest);
    std::uint64_t total_bytes = 0;
    for (const auto& item : found_.files.entries)
      total_bytes += item.size_bytes;
    if (total_bytes >= large_upload_bytes)
      found_.warnings.push_back(fmt::format(
          "{} holds {} MB, which goes to every node{}", quote(found_.top), total_bytes / 1'000'000,
          found_.files.is_one_file() ? ""
                                     : "; list what the task does not need in .gitignore or .skyignore"));
    return std::move(found_);
  }

  snapshot found_;
  hash_cache hashes_;
  bool uses_git_rules_ = true;
  /// Of the path that is being looked at.
  std::vector<std::string_view> parts_;
};

} // namespace

std::vector<std::string> snapshot::included() const {
  std::vector<std::string> paths;
  for (const auto& item : files.entries)
    paths.push_back(item.path.empty() ? top.substr(top.rfind('/') + 1) : item.path);
  return paths;
}

std::vector<const entry*> snapshot::files_with(const std::vector<std::string_view>& hashes) const {
  std::unordered_set<std::string_view> wanted{hashes.begin(), hashes.end()};
  std::vector<const entry*> found;
  for (const auto& item : files.entries)
    if (item.kind == entry_kind::file && wanted.erase(item.hash) > 0)
      found.push_back(&item);
  return found;
}

result<snapshot> scan(const std::string& source, const std::string& cache_directory) {
  if (source.contains('\0'))
    return fail(ec::invalid, fmt::format("{} cannot be a path", quote(source)));
  ALOFT_LET(top, real_path(source));
  auto found = scanner{top, cache_directory}.run();
  if (!found && found.error().code == ec::forbidden)
    found.error().hint = "make it readable, or list it in .gitignore or .skyignore";
  return found;
}

result<void> write_pack(const snapshot& files, const std::vector<std::string>& hashes,
                        const std::function<result<void>(std::string_view)>& sink) {
  // Small files are gathered, so that the sink is not called twice for each.
  std::string gathered;
  const byte_sink gather = [&](std::string_view bytes) -> result<void> {
    gathered += bytes;
    if (gathered.size() >= pack_piece_bytes) {
      ALOFT_TRY(sink(gathered));
      gathered.clear();
    }
    return {};
  };
  for (const entry* file : files.files_with({hashes.begin(), hashes.end()})) {
    const auto path = path_under(files.top, file->path);
    ALOFT_TRY(gather(pack_header(file->hash, file->size_bytes)));
    // The last piece waits for the verdict, so that this error comes before the receiver's vaguer one.
    std::string held;
    ALOFT_LET(sent, read_hashed(path, file->size_bytes, [&](std::string_view piece) {
                auto passed = gather(held);
                held = piece;
                return passed;
              }));
    if (sent != digest{file->hash, file->size_bytes})
      return fail(ec::conflict, fmt::format("{} changed while it was being uploaded", quote(path)),
                  "try again, or list it in .gitignore or .skyignore");
    ALOFT_TRY(gather(held));
  }
  if (std::find(hashes.begin(), hashes.end(), files.hash) != hashes.end())
    ALOFT_TRY(gather(pack_header(files.hash, files.manifest.size()) + files.manifest));
  return gathered.empty() ? result<void>{} : sink(gathered);
}

} // namespace aloft::manifest
