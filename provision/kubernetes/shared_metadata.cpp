#include "provision/kubernetes/shared_metadata.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "provision/kubernetes/objects.hpp"

namespace aloft::kubernetes {

using nlohmann::json;

std::string shared_name(const create_request& request, std::string_view what) {
  // Unlike the token, the cluster's id is the same in every attempt.
  return fmt::format("aloft-{}-{}", request.cluster_id.text, what);
}

json shared_metadata(const create_request& request, const std::string& owner, std::string_view what) {
  auto metadata = json::object();
  const auto details = json::parse(request.offer.details.text);
  for (const auto& layer : details.value("custom_metadata", json::array()))
    metadata.merge_patch(layer);
  metadata["name"] = shared_name(request, what);
  metadata["labels"][managed_by_label] = "aloft";
  metadata["labels"][owner_label] = owner;
  metadata["labels"][cluster_label] = request.cluster_id.text;
  metadata["annotations"][cluster_annotation] = request.cluster_name;
  return metadata;
}

} // namespace aloft::kubernetes
