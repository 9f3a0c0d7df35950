#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/base/failure.hpp"

namespace aloft::manifest {

/// A file or a tree on the client, as it was when it was scanned.
struct snapshot {
  /// The encoded manifest, and its hash: what a submission names.
  std::string manifest;
  std::string hash;

  struct file {
    /// Where to read it.
    std::string path;
    std::uint64_t size_bytes = 0;
  };
  /// One file for each distinct content, by its hash.
  std::map<std::string, file> contents;

  /// Paths from the top, sorted. An ignored directory stands for all in it.
  std::vector<std::string> included;
  std::vector<std::string> ignored;
  /// Links that leave the tree, special files that were left out, and a great size.
  std::vector<std::string> warnings;
};

/// Reads `source`, a directory under its ignore rules or one file. What cannot be read is an error.
/// Hashes are remembered in `cache_directory`, if one is named, so unchanged files are not read again.
result<snapshot> scan(const std::string& source, const std::string& cache_directory = {});

/// Passes `sink` the pack of those of `hashes` that are the snapshot's manifest or contents. Fails if a
/// file has changed since the scan, other than by growing as a log does.
result<void> write_pack(const snapshot& files, const std::vector<std::string>& hashes,
                        const std::function<result<void>(std::string_view)>& sink);

} // namespace aloft::manifest
