#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "agent/manifest/hash.hpp"

/// A pack carries any number of blobs, with nothing before, between or after them. Each is a line
/// `<hash> <size in decimal>\n` and then that many bytes. Two packs in a row are a pack.
namespace aloft::manifest {

/// The line that goes before a blob's bytes.
std::string pack_header(std::string_view hash, std::uint64_t size_bytes);

/// Told what a pack holds, in order. A failure ends the reading.
class blob_sink {
public:
  virtual ~blob_sink() = default;

  virtual result<void> begin_blob(const std::string& hash, std::uint64_t size_bytes) = 0;
  virtual result<void> add_bytes(std::string_view bytes) = 0;
  /// Called only if the bytes have matched the hash.
  virtual result<void> end_blob() = 0;
};

/// Takes a pack in pieces of any size. Once a call has failed, all later ones fail alike.
class pack_reader {
public:
  explicit pack_reader(blob_sink& sink) : sink_{sink} {}

  result<void> append(std::string_view bytes);
  /// Fails if the pack ends inside a blob.
  result<void> finish();

private:
  result<void> take_header(std::string_view& bytes);
  result<void> take_contents(std::string_view& bytes);

  blob_sink& sink_;
  std::string header_;
  /// Empty between blobs.
  std::string hash_;
  std::uint64_t left_bytes_ = 0;
  hasher hasher_;
  result<void> outcome_;
};

} // namespace aloft::manifest
