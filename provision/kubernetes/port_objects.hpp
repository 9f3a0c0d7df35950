#pragma once

#include <nlohmann/json_fwd.hpp>

#include "core/api/endpoints.hpp"
#include "core/cluster/instance.hpp"
#include "core/config/config.hpp"

/// The Service and the Ingress that open a cluster's ports, and the addresses that they lead to.
namespace aloft::kubernetes {

/// Both have this shared_name.
constexpr auto ports_object = "ports";
constexpr auto ingress_class = "nginx";

port_mode port_mode_of(const offer& node);

/// It leads to the head node. Fails if there are more ports than a Service can bear.
result<nlohmann::json> service_for(const create_request& request, const std::string& owner);
nlohmann::json ingress_for(const create_request& request, const std::string& owner);

/// Where the Ingress serves a port.
std::string ingress_path(const account& where, const cluster_id& cluster, int port);

/// The address of a Service's or an Ingress's load balancer; empty while it has none.
std::string balancer_of(const nlohmann::json& object);

/// `HOST[:PORT]` of the ingress controller with this Service; empty while it has none.
std::string entrance_of(const nlohmann::json& controller);

} // namespace aloft::kubernetes
