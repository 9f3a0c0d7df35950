#pragma once

#include "core/json/codec.hpp"
#include "provision/kubernetes/objects.hpp"

/// For a source file that calls api::list or api::read with structs of its own. It is heavy, so no header
/// includes it.
namespace aloft::kubernetes {

template <class Item>
result<listing<Item>> read_listing(std::string_view json) {
  simdjson::dom::parser parser;
  const auto root = parser.parse(json.data(), json.size());
  // Anything that merely lacks items, such as a proxy's `{}`, must not pass for an empty list.
  simdjson::dom::element items;
  if (root["items"].get(items) != simdjson::SUCCESS)
    return fail(ec::unavailable, "the API server's reply is not a list");
  listing<Item> page;
  json_detail::reader reader{unknown_keys::ignore};
  if (!items.is_null() && !reader.read(items, page.items))
    return fail(ec::unavailable, "cannot read the API server's list: " + reader.problem());
  std::string_view text;
  if (root["metadata"]["resourceVersion"].get(text) == simdjson::SUCCESS)
    page.resource_version = text;
  if (root["metadata"]["continue"].get(text) == simdjson::SUCCESS)
    page.next_page = text;
  return page;
}

} // namespace aloft::kubernetes
