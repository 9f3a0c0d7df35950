#pragma once

#include <functional>
#include <memory>

#include "core/base/failure.hpp"
#include "provision/kubernetes/listing/summaries.hpp"

/// Read pods and nodes from JSON that arrives in chunks of any size, and never hold more than one item.
namespace aloft::kubernetes {

enum class item_kind { pod, node };

struct item_sink {
  std::function<void(const pod_holding&)> on_pod;
  std::function<void(node_summary)> on_node;
};

struct page_end {
  std::string resource_version;
  /// Empty on the last page.
  std::string next_page;
};

/// Reads one PodList, NodeList or List. After a failure, what the sink was told must be dropped.
class listing_reader {
public:
  /// `expected` is for items that do not say their kind, in a list that has not said its own.
  listing_reader(item_kind expected, accelerator_keys keys, item_sink sink);
  ~listing_reader();

  result<void> feed(std::string_view chunk);
  /// Fails if the listing is cut short.
  result<page_end> finish();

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
