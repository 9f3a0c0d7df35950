#pragma once

#include <memory>

#include "core/base/failure.hpp"
#include "provision/kubernetes/listing/summaries.hpp"

namespace aloft::kubernetes {

/// What a listing, a Status or a watch's event says of itself.
struct heading {
  std::string kind;
  std::string resource_version;
  std::string next_page;
  /// How many members are called `items` and are a list or null.
  int item_lists = 0;
  /// These two are a Status's.
  std::string message;
  std::string code;
};

/// Reads one object after another with simdjson On-Demand. It does not check what it skips: the splitter has.
class item_parser {
public:
  explicit item_parser(accelerator_keys keys);
  ~item_parser();

  /// The other calls read `json`, which must stay as it is meanwhile.
  result<void> open_object(std::string& json);
  /// Likewise, but they read the event's object. Returns the event's type.
  result<std::string> open_event(std::string& json);

  /// Empty if it does not say.
  result<std::string> stated_kind();
  /// `Pod` or `Node` if it looks like one, and else empty.
  result<std::string> apparent_kind();
  result<heading> read_heading();
  /// The pod lasts until the next call.
  result<const pod_holding*> read_pod();
  result<node_summary> read_node();
  /// Of the pod or node that was read last.
  std::string_view resource_version() const;

private:
  class impl;
  std::unique_ptr<impl> impl_;
};

} // namespace aloft::kubernetes
