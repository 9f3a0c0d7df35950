#include "provision/nebius/infiniband.hpp"

namespace aloft::nebius {
namespace {

struct fabric {
  std::string_view platform;
  std::string_view region;
  std::string_view name;
};

/// A fabric has one platform in one region.
constexpr fabric known_fabrics[] = {
    {"gpu-h100-sxm", "eu-north1", "fabric-2"},        {"gpu-h100-sxm", "eu-north1", "fabric-3"},
    {"gpu-h100-sxm", "eu-north1", "fabric-4"},        {"gpu-h100-sxm", "eu-north1", "fabric-6"},
    {"gpu-h200-sxm", "eu-north1", "fabric-7"},        {"gpu-h200-sxm", "eu-north2", "eu-north2-a"},
    {"gpu-h200-sxm", "eu-west1", "fabric-5"},         {"gpu-h200-sxm", "us-central1", "us-central1-a"},
    {"gpu-b200-sxm", "us-central1", "us-central1-b"}, {"gpu-b200-sxm-a", "me-west1", "me-west1-a"},
    {"gpu-b300-sxm", "eu-west2", "eu-west2-a"},       {"gpu-b300-sxm", "uk-south1", "uk-south1-a"},
    {"gpu-b300-sxm", "us-north1", "us-north1-a"}};

} // namespace

bool can_join_a_fabric(std::string_view instance_type) {
  return instance_type.contains("-sxm") && instance_type.contains("_8gpu-");
}

std::vector<std::string> fabrics_for(std::string_view instance_type, std::string_view region) {
  std::vector<std::string> names;
  for (const auto& one : known_fabrics)
    if (one.platform == instance_type.substr(0, instance_type.find('_')) && one.region == region)
      names.emplace_back(one.name);
  return names;
}

} // namespace aloft::nebius
