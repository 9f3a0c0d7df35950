#include "provision/kubernetes/objects.hpp"

#include "provision/kubernetes/read_listing.hpp"

namespace aloft::kubernetes {

std::string object_meta::label(const std::string& key) const {
  const auto found = labels.find(key);
  return found == labels.end() ? "" : found->second;
}

std::string object_meta::annotation(const std::string& key) const {
  const auto found = annotations.find(key);
  return found == annotations.end() ? "" : found->second;
}

template result<listing<pod>> read_listing(std::string_view);
template result<listing<priority_class>> read_listing(std::string_view);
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
