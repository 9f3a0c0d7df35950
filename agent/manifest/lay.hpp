#pragma once

#include <string>

#include "agent/manifest/blob_directory.hpp"

namespace aloft::manifest {

/// Where files are laid.
struct destination {
  /// Absolute, with no final `/`.
  std::string path;
  /// Whether it may be made with sudo.
  bool outside_home = false;
  /// Files that are kept for this target alone: its target_record, and its hash_cache.
  std::string record_file;
  std::string hashes_file;
};

/// The work of node_files::lay, whose lock the caller holds. `files` is the manifest named `manifest`.
result<void> lay_files(const blob_directory& blobs, const std::string& manifest, const listing& files,
                       const destination& target);

} // namespace aloft::manifest
