#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/cluster/instance.hpp"

namespace aloft::kubernetes {

/// The Secret of the cluster's registry.
constexpr auto login_object = "login";

/// The name of something that a cluster's pods share, such as that. It is also fit for a Service.
std::string shared_name(const create_request& request, std::string_view what);

/// Its metadata: custom_metadata, and the labels by which it is found again and released.
nlohmann::json shared_metadata(const create_request& request, const std::string& owner,
                               std::string_view what);

} // namespace aloft::kubernetes
