#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/manifest/scan.hpp"
#include "ctl/client.hpp"
#include "ctl/git_checkout.hpp"

/// The files that travel with a task. Only the client reads them.
namespace aloft::ctl {

struct file_source {
  /// A mount's target; nothing for the workdir.
  std::optional<std::string> target;
  /// As the task wrote it.
  std::string path;
  /// Set if it goes to the bucket at the target: what the submission calls it.
  std::optional<std::string> upload_name;
};

/// The local workdir and, except for exec, the mounts.
std::vector<file_source> local_sources(const task& work, purpose use);

/// Why the source cannot be read, if that shows at a glance.
result<void> check_present(const file_source& source);
/// For each of its `local_sources`. From here on, messages hide the secrets in its paths.
result<void> check_all_present(const task& work, purpose use);

/// For a node that is this very machine, where a mount laid over its own source would undo later edits.
result<void> check_sources_are_spared(const task& work, purpose use);

struct task_files {
  struct tree {
    file_source source;
    manifest::snapshot files;
  };
  std::vector<tree> trees;
  /// Holds the workdir's files, if they come from git.
  std::unique_ptr<git_checkout> checkout;
};

/// Fetches a git workdir, and scans everything.
result<task_files> read_task_files(const task& work, purpose use);

/// Sends what the daemon lacks, and names the files in `submission`.
result<void> upload(client& daemon, const task_files& files, api::submission& submission);

} // namespace aloft::ctl
