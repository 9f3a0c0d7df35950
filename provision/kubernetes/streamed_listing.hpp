#pragma once

#include "provision/kubernetes/api.hpp"
#include "provision/kubernetes/listing/readers.hpp"

namespace aloft::kubernetes {

struct listing_options {
  bool in_pages = true;
  /// Called at each word from the server, and as each page but the first is asked for.
  std::function<void()> on_progress = [] {};
  std::function<void()> on_next_page = [] {};
};

/// Passes the pods or nodes at `path`, which may have a query, to `sink` as they arrive, and yields the
/// listing's resourceVersion. After a failure, what the sink was told must be dropped.
awaitable<result<std::string>> stream_listing(api& server, std::string path, item_kind kind,
                                              accelerator_keys keys, item_sink sink,
                                              listing_options options = {});

std::string_view plural_of(item_kind kind);

/// `path` with more parameters.
std::string with_query(std::string_view path, std::string_view query);

} // namespace aloft::kubernetes
