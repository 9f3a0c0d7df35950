#pragma once

#include "provision/json_driver/description.hpp"

/// A pod, as RunPod takes and lists it.
namespace aloft::runpod {

/// The variable of a pod that has its cluster's name, of which the pod's own may have only a part.
constexpr std::string_view cluster_variable = "ALOFT_CLUSTER";

/// The body of a create, but for `dataCenterIds` and `registry`, which take calls. Fails with `unsupported`
/// for what no pod can have.
result<json_value> describe_pod(const json_driver::launch& node);

/// Any of its listings.
json_driver::listing paged(std::string path, std::string items);

json_driver::machine read_pod(const json_value& pod);

} // namespace aloft::runpod
