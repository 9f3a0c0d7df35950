#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/base/failure.hpp"
#include "provision/kubernetes/listing/scanner.hpp"

namespace aloft::kubernetes {

/// Cuts JSON that arrives in chunks into items, and refuses all that is not JSON, wherever it is. The lists
/// and maps of an item that nobody reads, which are most of it, are handed on empty.
class splitter {
public:
  enum class shape {
    /// One object, whose `items` are the items.
    listing,
    /// Any number of objects, each of which is an item with a pod or node as one of its members.
    events
  };

  /// Many times the largest object that etcd stores.
  static constexpr size_t max_item_bytes = size_t{16} << 20;
  static constexpr size_t max_envelope_bytes = size_t{1} << 20;

  struct handlers {
    /// With the listing up to and with the `[` of its items.
    std::function<result<void>(std::string_view)> on_items;
    /// The text may be changed, and is reused afterwards.
    std::function<result<void>(std::string&)> on_item;
    /// Whether the list or map with this key in an object's metadata, spec or status is read.
    std::function<bool(std::string_view)> is_read;
  };

  splitter(shape expected, handlers to, scan::function scanner);

  /// After a failure, it fails in the same way for ever.
  result<void> feed(std::string_view chunk);

  /// The listing with its items taken out. Fails if it is not whole.
  result<std::string> finish();

  /// How many bytes come before the last item that was begun, or before the fault that was found.
  std::uint64_t position() const { return position_; }

private:
  enum class place { outside, envelope, between_items, item, unread_part };

  result<void> feed_slice(std::string_view slice);
  result<void> skip_byte_order_mark(std::string_view& chunk);
  /// Deals with the bytes of the slice up to `end`, which are all in one place.
  result<void> advance(size_t end);
  result<void> on_bracket(scan::bracket found);
  result<void> begin_object(scan::bracket found);
  std::unexpected<failure> refuse(size_t offset, std::string message);
  std::unexpected<failure> refuse_stray(size_t offset);

  shape shape_;
  handlers to_;
  scan::function scanner_;
  unsigned item_depth_;
  scan::state scanned_;
  std::unique_ptr<scan::bracket[]> brackets_;

  std::string_view slice_;
  size_t advanced_ = 0;
  std::uint64_t bytes_before_slice_ = 0;
  std::uint64_t position_ = 0;
  size_t mark_bytes_ = 0;

  place place_ = place::outside;
  std::string envelope_;
  std::string item_;
  result<void> health_;
};

} // namespace aloft::kubernetes
