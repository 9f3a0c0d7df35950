#include "agent/manifest/pack.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::manifest {
namespace {

/// A hash, a space, and a size of at most 18 digits, which keeps sums of sizes far from overflow.
constexpr size_t max_header_bytes = hash_length + 1 + 18;

} // namespace

std::string pack_header(std::string_view hash, std::uint64_t size_bytes) {
  return fmt::format("{} {}\n", hash, size_bytes);
}

result<void> pack_reader::append(std::string_view bytes) {
  while (outcome_ && !bytes.empty())
    outcome_ = hash_.empty() ? take_header(bytes) : take_contents(bytes);
  return outcome_;
}

result<void> pack_reader::finish() {
  if (outcome_ && !(header_.empty() && hash_.empty()))
    outcome_ = fail(ec::invalid, "the pack ends in the middle of a file", "send it again");
  return outcome_;
}

result<void> pack_reader::take_header(std::string_view& bytes) {
  const auto window = bytes.substr(0, max_header_bytes + 1 - header_.size());
  const auto end = window.find('\n');
  header_ += window.substr(0, end);
  const bool complete = end != std::string_view::npos;
  bytes.remove_prefix(complete ? end + 1 : window.size());
  if (!complete && header_.size() <= max_header_bytes)
    return {};

  const auto words = split(header_, ' ');
  const auto size_bytes = parse_number<std::uint64_t>(words.back());
  if (!complete || words.size() != 2 || !is_hash(words.front()) || !size_bytes)
    return fail(ec::invalid, fmt::format("the pack has {} in place of a hash and a size", quote(header_)));
  hash_ = words.front();
  left_bytes_ = *size_bytes;
  header_.clear();
  ALOFT_TRY(sink_.begin_blob(hash_, left_bytes_));
  // An empty blob is complete already.
  return take_contents(bytes);
}

result<void> pack_reader::take_contents(std::string_view& bytes) {
  const auto piece = bytes.substr(0, std::min<std::uint64_t>(left_bytes_, bytes.size()));
  bytes.remove_prefix(piece.size());
  left_bytes_ -= piece.size();
  if (!piece.empty()) {
    hasher_.add(piece);
    ALOFT_TRY(sink_.add_bytes(piece));
  }
  if (left_bytes_ > 0)
    return {};
  if (hasher_.finish() != hash_)
    return fail(ec::invalid, fmt::format("the file sent as {} does not have that hash", hash_),
                "send it again");
  hash_.clear();
  return sink_.end_blob();
}

} // namespace aloft::manifest
