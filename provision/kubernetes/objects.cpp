#include "provision/kubernetes/objects.hpp"

#include "core/json/codec.hpp"

namespace aloft::kubernetes {

std::string object_meta::label(const std::string& key) const {
  const auto found = labels.find(key);
  return found == labels.end() ? "" : found->second;
}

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

template result<listing<pod>> read_listing(std::string_view);
template result<listing<node>> read_listing(std::string_view);
template result<listing<event>> read_listing(std::string_view);

} // namespace aloft::kubernetes

namespace aloft {

// These are only ever read.
template result<kubernetes::pod> from_json(std::string_view, unknown_keys);
template result<kubernetes::api_status> from_json(std::string_view, unknown_keys);
template result<kubernetes::pod_change> from_json(std::string_view, unknown_keys);
template result<kubernetes::watch_error> from_json(std::string_view, unknown_keys);
template result<kubernetes::server_version> from_json(std::string_view, unknown_keys);
template result<kubernetes::access_review> from_json(std::string_view, unknown_keys);
template result<kubernetes::exec_credential> from_json(std::string_view, unknown_keys);

} // namespace aloft
