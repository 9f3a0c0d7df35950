#pragma once

#include <functional>
#include <memory>

#include "core/base/failure.hpp"
#include "provision/kubernetes/listing/scanner.hpp"
#include "provision/kubernetes/listing/summaries.hpp"

/// Read pods and nodes from JSON that arrives in chunks of any size, and never hold more than one item.
/// A failure's message starts in lower case and calls the input "it", for the caller to say what that was.
namespace aloft::kubernetes {

enum class item_kind { pod, node };

/// Items for which there is no function are skipped.
struct item_sink {
  std::function<void(const pod_holding&)> on_pod;
  std::function<void(node_summary)> on_node;
};

struct page_end {
  std::string resource_version;
  /// Empty on the last page.
  std::string next_page;
  /// As the listing says it; may be empty.
  std::string kind;
  size_t pods = 0;
  size_t nodes = 0;
  /// Items of other kinds, which only a List can have.
  size_t others = 0;
};

/// Reads one PodList, NodeList or List. After a failure, what the sink was told must be dropped.
class listing_reader {
public:
  /// `expected` is for items whose kind neither they nor their list say or show.
  listing_reader(item_kind expected, accelerator_keys keys, item_sink sink,
                 scan::function scanner = scan::implementations().front().run);
  ~listing_reader();

  result<void> feed(std::string_view chunk);
  /// Fails if the listing is cut short.
  result<page_end> finish();

  /// After a failure, how many bytes come before its cause.
  std::uint64_t position() const;

private:
  class impl;
  std::unique_ptr<impl> impl_;
};

struct watch_sink {
  /// For what is added or modified.
  item_sink changed;
  /// With a pod's id or a node's name.
  std::function<void(const std::string&)> on_deleted;
};

/// Reads the events of one watch stream.
class watch_reader {
public:
  watch_reader(item_kind watched, accelerator_keys keys, watch_sink sink);
  ~watch_reader();

  /// Fails on what is malformed, and on an ERROR event but 410.
  result<void> feed(std::string_view chunk);

  /// That of the last whole event or bookmark; empty if there was none.
  const std::string& resource_version() const;
  /// Whether the server has said 410, so that a new listing is needed.
  bool has_expired() const;

private:
  class impl;
  std::unique_ptr<impl> impl_;
};

} // namespace aloft::kubernetes
