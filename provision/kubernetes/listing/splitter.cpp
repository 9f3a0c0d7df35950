#include "provision/kubernetes/listing/splitter.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

namespace aloft::kubernetes {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

constexpr bool is_space(char c) {
  return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/// The key, as it is spelt, of the bracket that ends `json`. Empty if it has none, or one with a quote in it.
std::string_view key_of_last_bracket(std::string_view json) {
  size_t at = json.size() - 1;
  const auto step_back = [&] {
    while (is_space(json[--at])) {
    }
    return json[at];
  };
  if (step_back() != ':')
    return {};
  step_back();
  const size_t start = json.rfind('"', at - 1) + 1;
  return json[start - 2] == '\\' ? std::string_view{} : json.substr(start, at - start);
}

/// Whether `key` is `name`, with any of its letters as `\u` escapes.
bool spells(std::string_view key, std::string_view name) {
  for (const char letter : name) {
    int code = key.empty() ? 0 : static_cast<unsigned char>(key.front());
    const size_t size = key.starts_with("\\u") ? 6 : 1;
    if (size == 6)
      std::from_chars(key.begin() + 2, key.begin() + 6, code, 16);
    if (code != letter)
      return false;
    key.remove_prefix(size);
  }
  return key.empty();
}

} // namespace

splitter::splitter(shape expected, handlers to, scan::function scanner)
    : shape_{expected},
      to_{std::move(to)},
      scanner_{scanner},
      item_depth_{expected == shape::listing ? 3U : 1U},
      scanned_{.reported_depth = expected == shape::listing ? 5U : 4U},
      brackets_{std::make_unique_for_overwrite<scan::bracket[]>(scan::slice_bytes)} {}

result<void> splitter::feed(std::string_view chunk) {
  if (health_)
    health_ = skip_byte_order_mark(chunk);
  while (health_ && !chunk.empty()) {
    const auto slice = chunk.substr(0, scan::slice_bytes);
    health_ = feed_slice(slice);
    chunk.remove_prefix(slice.size());
  }
  return health_;
}

result<std::string> splitter::finish() {
  ALOFT_TRY(health_);
  position_ = bytes_before_slice_;
  if (place_ != place::outside)
    return fail(ec::invalid, fmt::format("it is cut short after {} bytes", bytes_before_slice_));
  if (envelope_.empty())
    return fail(ec::invalid, "it is empty");
  return envelope_;
}

result<void> splitter::skip_byte_order_mark(std::string_view& chunk) {
  while (!chunk.empty() && mark_bytes_ == bytes_before_slice_ && mark_bytes_ < byte_order_mark.size()) {
    if (chunk.front() != byte_order_mark[mark_bytes_])
      return mark_bytes_ == 0 ? result<void>{} : refuse_stray(0);
    chunk.remove_prefix(1);
    bytes_before_slice_ = ++mark_bytes_;
  }
  return {};
}

result<void> splitter::feed_slice(std::string_view slice) {
  slice_ = slice;
  advanced_ = 0;
  const auto found = scanner_(scanned_, slice, brackets_.get());
  const size_t sound = found.fault.value_or(slice.size());
  for (size_t i = 0; i < found.brackets && brackets_[i].offset < sound; ++i)
    ALOFT_TRY(on_bracket(brackets_[i]));
  ALOFT_TRY(advance(sound));
  if (found.fault && place_ == place::outside)
    return refuse_stray(sound);
  if (found.fault && scanned_.is_too_deep)
    return refuse(sound, fmt::format("it is nested more than {} levels deep", scan::max_depth));
  if (found.fault)
    return refuse(sound, fmt::format("it is not valid JSON at byte {}", bytes_before_slice_ + sound + 1));
  bytes_before_slice_ += slice.size();
  return {};
}

result<void> splitter::advance(size_t end) {
  const size_t start = std::exchange(advanced_, end);
  const auto text = slice_.substr(start, end - start);
  if (place_ == place::outside || place_ == place::between_items) {
    for (size_t i = 0; i < text.size(); ++i)
      if (!is_space(text[i]) && (text[i] != ',' || place_ == place::outside))
        return refuse_stray(start + i);
  } else if (place_ == place::envelope) {
    if (envelope_.size() + text.size() > max_envelope_bytes)
      return refuse(start, "it is not a listing: more than 1 MiB of it is outside any items");
    envelope_ += text;
  } else {
    if (bytes_before_slice_ + end - position_ > max_item_bytes)
      return fail(ec::too_large, "it has an item of more than 16 MiB");
    if (place_ == place::item)
      item_ += text;
  }
  return {};
}

result<void> splitter::on_bracket(scan::bracket found) {
  const size_t after = size_t{found.offset} + 1;
  switch (place_) {
    case place::item:
      if (found.depth == scanned_.reported_depth && found.opens) {
        ALOFT_TRY(advance(after));
        if (const auto key = key_of_last_bracket(item_); !to_.is_read(key) && !key.contains('\\'))
          place_ = place::unread_part;
      } else if (found.depth == item_depth_) {
        ALOFT_TRY(advance(after));
        place_ = shape_ == shape::listing ? place::between_items : place::outside;
        return to_.on_item(item_);
      }
      return {};
    case place::unread_part:
      // Nothing deeper is reported, so this is its end.
      ALOFT_TRY(advance(found.offset));
      place_ = place::item;
      return {};
    case place::envelope:
      ALOFT_TRY(advance(after));
      if (found.depth == 1) {
        place_ = place::outside;
      } else if (found.depth == 2 && envelope_.back() == '[' &&
                 spells(key_of_last_bracket(envelope_), "items")) {
        place_ = place::between_items;
        return to_.on_items(envelope_);
      }
      return {};
    case place::between_items:
    case place::outside:
      ALOFT_TRY(advance(found.offset));
      if (found.opens)
        return begin_object(found);
      place_ = place::envelope;
      return {};
  }
  return {};
}

result<void> splitter::begin_object(scan::bracket found) {
  const bool is_item = found.depth == item_depth_;
  if (slice_[found.offset] != '{' || (!is_item && !envelope_.empty()))
    return refuse_stray(found.offset);
  place_ = is_item ? place::item : place::envelope;
  position_ = bytes_before_slice_ + found.offset;
  item_.clear();
  return {};
}

std::unexpected<failure> splitter::refuse(size_t offset, std::string message) {
  position_ = bytes_before_slice_ + offset;
  return fail(ec::invalid, std::move(message));
}

std::unexpected<failure> splitter::refuse_stray(size_t offset) {
  if (place_ == place::between_items)
    return refuse(offset, "one of its items is not an object");
  return refuse(offset, envelope_.empty() ? "it is not a JSON object" : "something follows its end");
}

} // namespace aloft::kubernetes
