#pragma once

#include <functional>
#include <span>
#include <string>

#include "core/base/failure.hpp"
#include "provision/kubernetes/listing/scanner.hpp"

namespace aloft::kubernetes {

/// One item, which is valid JSON.
struct item_text {
  std::string_view json;
  /// In a listing, the brackets of its members and of theirs, at depths 1 and 2, with their offsets in
  /// `json`.
  std::span<const scan::bracket> outline;
};

/// Cuts JSON that arrives in chunks into items, and refuses all that is not JSON, wherever it is.
class splitter {
public:
  enum class shape {
    /// One object, whose `items` are the items.
    listing,
    /// Any number of objects, each of which is an item.
    events
  };

  /// Several times the largest object that etcd stores.
  static constexpr size_t max_item_bytes = size_t{8} << 20;
  static constexpr size_t max_envelope_bytes = size_t{1} << 20;

  struct handlers {
    /// With the listing up to and with the `[` of its items.
    std::function<result<void>(std::string_view)> on_items;
    std::function<result<void>(const item_text&)> on_item;
  };

  splitter(shape expected, handlers to, scan::function scanner);

  /// After a failure, it fails in the same way for ever.
  result<void> feed(std::string_view chunk);

  /// The listing with its items taken out. Fails if it is not whole.
  result<std::string> finish();

  /// How many bytes come before the last item that was begun, or before the fault that was found.
  std::uint64_t position() const { return position_; }

private:
  enum class place { outside, envelope, between_items, item };

  /// Offsets are in the chunk.
  result<void> feed_chunk();
  result<void> feed_slice(size_t start);
  result<void> skip_byte_order_mark();
  /// Takes the brackets up to the item's end, and returns how many those are.
  size_t extend_outline(std::span<scan::bracket> found, size_t slice_start);
  /// Deals with the bytes up to `end`, which are all in one place.
  result<void> advance(size_t end);
  result<void> on_bracket(size_t offset, unsigned depth, bool opens);
  result<void> begin_object(size_t offset, bool is_item);
  result<void> end_item(size_t end);
  result<void> check_item_size(size_t end) const;
  std::unexpected<failure> refuse(size_t offset, std::string message);
  std::unexpected<failure> refuse_stray(size_t offset);

  shape shape_;
  handlers to_;
  scan::function scanner_;
  unsigned item_depth_;
  scan::state scanned_;

  std::string_view chunk_;
  size_t advanced_ = 0;
  std::uint64_t bytes_before_chunk_ = 0;
  std::uint64_t position_ = 0;
  size_t mark_bytes_ = 0;

  place place_ = place::outside;
  std::string envelope_;
  /// Only an item that is cut by the end of a chunk is copied.
  std::string item_;
  std::vector<scan::bracket> outline_;
  result<void> health_;
};

} // namespace aloft::kubernetes
