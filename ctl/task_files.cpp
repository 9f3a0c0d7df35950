#include "ctl/task_files.hpp"

#include <algorithm>
#include <sys/stat.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/console.hpp"
#include "ctl/table.hpp"
#include "os/files.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

constexpr ssize_t most_hashes_per_call = 20'000;

/// Empty if there is none to be had, which only costs time.
std::string hash_cache() {
  const auto path =
      os::expand_home(os::environment_variable("XDG_CACHE_HOME").value_or("~/.cache") + "/aloft");
  return path.starts_with('/') && os::make_directories(path) ? path : "";
}

std::string name_of(const file_source& source) {
  return source.target ? "the mount " + quote(*source.target) : "the workdir";
}

bool is_same_file(const std::string& one, const std::string& other) {
  struct stat first{};
  struct stat second{};
  return ::stat(one.c_str(), &first) == 0 && ::stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

result<std::vector<std::string>> find_missing(client& daemon, const manifest::snapshot& files) {
  std::vector<std::string> hashes{files.hash};
  for (const auto& item : files.files.entries)
    if (item.kind == manifest::entry_kind::file)
      hashes.push_back(item.hash);
  std::vector<std::string> missing;
  for (auto first = hashes.begin(); first != hashes.end();) {
    const auto last = first + std::min(most_hashes_per_call, hashes.end() - first);
    ALOFT_LET(more, daemon.post<std::vector<std::string>>(
                        "/v1/uploads/missing", to_json(std::vector<std::string>(std::move_iterator{first},
                                                                                std::move_iterator{last}))));
    missing.insert(missing.end(), more.begin(), more.end());
    first = last;
  }
  return missing;
}

result<void> upload_tree(client& daemon, const task_files::tree& tree) {
  ALOFT_LET(missing, find_missing(daemon, tree.files));
  if (missing.empty())
    return {};
  std::uint64_t total_bytes = 0;
  const auto lacking = tree.files.files_with({missing.begin(), missing.end()});
  for (const auto* file : lacking)
    total_bytes += file->size_bytes;
  const auto count = lacking.size();
  const auto text = fmt::format("uploading {} ({}, {})", name_of(tree.source), counted(count, "file"),
                                format_size(total_bytes));
  const auto write_pack = [&](const http::sink& send) {
    std::uint64_t sent_bytes = 0;
    return manifest::write_pack(tree.files, missing, [&](std::string_view bytes) {
      if (count > 0)
        show_progress(text,
                      fmt::format("{}%", std::min<std::uint64_t>(100, 100 * sent_bytes / (total_bytes + 1))));
      sent_bytes += bytes.size();
      return send(bytes);
    });
  };
  ALOFT_TRY(daemon.call({.method = "POST", .target = "/v1/uploads", .upload = write_pack}));
  end_progress();
  return {};
}

} // namespace

std::vector<file_source> local_sources(const task& work, purpose use) {
  std::vector<file_source> sources;
  if (const auto* path = std::get_if<std::string>(&work.workdir))
    sources.push_back({.path = *path});
  if (use == purpose::exec)
    return sources;
  for (const auto& mount : work.local_mounts)
    sources.push_back({mount.target, mount.source});
  for (const auto& bucket : work.bucket_mounts)
    for (size_t i = 0; i < bucket.local_sources.size(); ++i)
      sources.push_back({bucket.target, bucket.local_sources[i], bucket.upload_name(i)});
  return sources;
}

result<void> check_present(const file_source& source) {
  struct stat status{};
  if (source.path.contains('\0'))
    return fail(ec::invalid, fmt::format("the path of {} holds a NUL byte", name_of(source)));
  if (const auto path = os::expand_home(source.path); ::stat(path.c_str(), &status) != 0) {
    auto error = os::fail_with_errno(source.target ? "read the mount's source" : "read the workdir", path);
    if (!path.starts_with('/'))
      error.error().hint = "a relative path starts at the current directory, not at the task file";
    return error;
  }
  if (!source.target && !S_ISDIR(status.st_mode))
    return fail(ec::invalid, fmt::format("the workdir {} is not a directory", quote(source.path)),
                "name its directory, or copy the one file with file_mounts");
  return {};
}

result<void> check_all_present(const task& work, purpose use) {
  hide_in_messages(work.secrets_in_paths);
  for (const auto& source : local_sources(work, use))
    ALOFT_TRY(check_present(source));
  return {};
}

result<void> check_sources_are_spared(const task& work, purpose use) {
  const auto sources = local_sources(work, use);
  for (const auto& mount : sources)
    for (const auto& source : sources)
      if (mount.target && mount.target->starts_with('/') &&
          is_same_file(*mount.target, os::expand_home(source.path)))
        return fail(ec::invalid,
                    fmt::format("on local, {} would overwrite {} itself", name_of(mount), quote(source.path)),
                    "leave that mount out: the job sees this machine's files where they are");
  return {};
}

result<task_files> read_task_files(const task& work, purpose use) {
  ALOFT_TRY(check_all_present(work, use));
  task_files all;
  if (const auto* repository = std::get_if<git_source>(&work.workdir)) {
    ALOFT_LET(checkout, git_checkout::fetch(*repository));
    // A file that was committed belongs to the checkout, even if .gitignore matches it.
    if (const auto rules = checkout->path() + "/.skyignore"; !os::exists(rules))
      ALOFT_TRY(os::replace_file(rules, "/.skyignore\n", os::durability::cached));
    ALOFT_LET(files, manifest::scan(checkout->path()));
    all.trees.push_back({{.path = without_credentials(repository->url)}, std::move(files)});
    all.checkout = std::move(checkout);
  }
  for (auto& source : local_sources(work, use)) {
    for (const auto& other : work.local_mounts)
      if (source.target && other.target.starts_with(*source.target + '/') &&
          !os::is_directory(os::expand_home(source.path)))
        return fail(
            ec::invalid,
            fmt::format("the mount {} lies inside {}, which is a file", quote(other.target), name_of(source)),
            "choose another target for one of them");
    ALOFT_LET(files, manifest::scan(os::expand_home(source.path), hash_cache()));
    all.trees.push_back({std::move(source), std::move(files)});
  }
  for (const auto& tree : all.trees)
    for (const auto& warning : tree.files.warnings)
      notice(warning);
  return all;
}

result<void> upload(client& daemon, const task_files& files, api::submission& submission) {
  for (const auto& tree : files.trees) {
    ALOFT_TRY(upload_tree(daemon, tree));
    // The daemon answers only when the bucket has it all.
    if (tree.source.upload_name)
      daemon.wait_without_limit();
    if (tree.source.target)
      submission.mounts[tree.source.upload_name.value_or(*tree.source.target)] = tree.files.hash;
    else
      submission.workdir = tree.files.hash;
  }
  if (files.checkout)
    submission.task.envs.insert(files.checkout->envs().begin(), files.checkout->envs().end());
  return {};
}

} // namespace aloft::ctl
