#include "provision/kubernetes/listing/splitter.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "provision/kubernetes/listing/raw_keys.hpp"

namespace aloft::kubernetes {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

} // namespace

splitter::splitter(shape expected, handlers to, scan::function scanner)
    : shape_{expected},
      to_{std::move(to)},
      scanner_{scanner},
      item_depth_{expected == shape::listing ? 3U : 1U},
      scanned_{.reported_depth = expected == shape::listing ? 5U : 1U} {}

result<void> splitter::feed(std::string_view chunk) {
  chunk_ = chunk;
  advanced_ = 0;
  if (health_)
    health_ = feed_chunk();
  return health_;
}

result<std::string> splitter::finish() {
  ALOFT_TRY(health_);
  position_ = bytes_before_chunk_;
  if (place_ != place::outside)
    return fail(ec::invalid, fmt::format("it is cut short after {} bytes", bytes_before_chunk_));
  if (envelope_.empty())
    return fail(ec::invalid, "it is empty");
  return envelope_;
}

result<void> splitter::feed_chunk() {
  ALOFT_TRY(skip_byte_order_mark());
  for (size_t start = 0; start < chunk_.size(); start += scan::slice_bytes)
    ALOFT_TRY(feed_slice(start));
  ALOFT_TRY(advance(chunk_.size()));
  bytes_before_chunk_ += chunk_.size();
  return {};
}

result<void> splitter::skip_byte_order_mark() {
  while (!chunk_.empty() && mark_bytes_ == bytes_before_chunk_ && mark_bytes_ < byte_order_mark.size()) {
    if (chunk_.front() != byte_order_mark[mark_bytes_])
      return mark_bytes_ == 0 ? result<void>{} : refuse_stray(0);
    chunk_.remove_prefix(1);
    bytes_before_chunk_ = ++mark_bytes_;
  }
  return {};
}

result<void> splitter::feed_slice(size_t start) {
  const auto slice = chunk_.substr(start, scan::slice_bytes);
  std::array<scan::bracket, scan::slice_bytes> brackets;
  const auto found = scanner_(scanned_, slice, brackets.data());
  const size_t end = start + found.fault.value_or(slice.size());
  auto rest = std::span{brackets}.first(found.brackets);
  while (!rest.empty() && start + rest.back().offset() >= end)
    rest = rest.first(rest.size() - 1);
  while (!rest.empty()) {
    if (place_ == place::item)
      rest = rest.subspan(extend_outline(rest, start));
    if (rest.empty())
      break;
    ALOFT_TRY(on_bracket(start + rest.front().offset(), rest.front().depth(), rest.front().opens()));
    rest = rest.subspan(1);
  }
  if (!found.fault)
    return place_ == place::item ? check_item_size(end) : advance(end);
  ALOFT_TRY(advance(end));
  if (place_ == place::outside)
    return refuse_stray(end);
  if (found.is_too_deep)
    return refuse(end, fmt::format("it is nested more than {} levels deep", scan::max_depth));
  return refuse(end, fmt::format("it is not valid JSON at byte {}", bytes_before_chunk_ + end + 1));
}

size_t splitter::extend_outline(std::span<scan::bracket> found, size_t slice_start) {
  // Unsigned, so it also serves where the item starts within the slice.
  const size_t shift = bytes_before_chunk_ + slice_start - position_;
  const unsigned depth = item_depth_;
  auto each = found.begin();
  for (; each != found.end() && each->depth() > depth; ++each)
    *each = {each->offset() + shift, each->depth() - depth, each->opens()};
  outline_.insert(outline_.end(), found.begin(), each);
  return static_cast<size_t>(each - found.begin());
}

result<void> splitter::advance(size_t end) {
  const size_t start = std::exchange(advanced_, end);
  const auto text = chunk_.substr(start, end - start);
  if (place_ == place::item) {
    item_ += text;
  } else if (place_ == place::envelope) {
    if (envelope_.size() + text.size() > max_envelope_bytes)
      return refuse(start, "it is not a listing: more than 1 MiB of it is outside any items");
    envelope_ += text;
  } else {
    for (size_t i = 0; i < text.size(); ++i)
      if (!is_json_space(text[i]) && (text[i] != ',' || place_ == place::outside))
        return refuse_stray(start + i);
  }
  return {};
}

result<void> splitter::on_bracket(size_t offset, unsigned depth, bool opens) {
  if (place_ == place::item)
    return end_item(offset + 1);
  if (place_ != place::envelope) {
    ALOFT_TRY(advance(offset));
    if (opens)
      return begin_object(offset, depth == item_depth_);
    place_ = place::envelope;
    return {};
  }
  ALOFT_TRY(advance(offset + 1));
  if (depth == 1) {
    place_ = place::outside;
  } else if (depth == 2 && envelope_.back() == '[' && spells(key_of_last_bracket(envelope_), "items")) {
    place_ = place::between_items;
    return to_.on_items(envelope_);
  }
  return {};
}

result<void> splitter::begin_object(size_t offset, bool is_item) {
  if (chunk_[offset] != '{' || (!is_item && !envelope_.empty()))
    return refuse_stray(offset);
  place_ = is_item ? place::item : place::envelope;
  position_ = bytes_before_chunk_ + offset;
  item_.clear();
  outline_.clear();
  return {};
}

result<void> splitter::end_item(size_t end) {
  ALOFT_TRY(check_item_size(end));
  const size_t start = std::exchange(advanced_, end);
  auto json = chunk_.substr(start, end - start);
  if (!item_.empty())
    json = item_ += json;
  place_ = shape_ == shape::listing ? place::between_items : place::outside;
  return to_.on_item({json, outline_});
}

result<void> splitter::check_item_size(size_t end) const {
  static_assert(max_item_bytes + scan::slice_bytes <= scan::bracket::max_offset);
  if (bytes_before_chunk_ + end - position_ > max_item_bytes)
    return fail(ec::too_large, "it has an item of more than 8 MiB");
  return {};
}

std::unexpected<failure> splitter::refuse(size_t offset, std::string message) {
  position_ = bytes_before_chunk_ + offset;
  return fail(ec::invalid, std::move(message));
}

std::unexpected<failure> splitter::refuse_stray(size_t offset) {
  if (place_ == place::between_items)
    return refuse(offset, "one of its items is not an object");
  return refuse(offset, envelope_.empty() ? "it is not a JSON object" : "something follows its end");
}

} // namespace aloft::kubernetes
