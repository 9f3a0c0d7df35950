#include "provision/kubernetes/port_objects.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "provision/kubernetes/objects.hpp"
#include "provision/kubernetes/shared_metadata.hpp"

namespace aloft::kubernetes {
namespace {

using nlohmann::json;

/// A Service lists its ports one by one, and each takes one of the whole cluster's 2,768 node ports.
constexpr size_t most_ports = 1000;

/// Null if it is missing.
json at(const json& object, const char* pointer) {
  const json::json_pointer path{pointer};
  return object.contains(path) ? object[path] : json{};
}

std::string first_text(const json& object, std::initializer_list<const char*> pointers) {
  for (const auto* pointer : pointers)
    if (const auto found = at(object, pointer); found.is_string() && found != "")
      return found.get<std::string>();
  return "";
}

} // namespace

port_mode port_mode_of(const offer& node) {
  const auto name = first_text(json::parse(node.details.text), {"/ports"});
  return enumerator_named<port_mode>(name).value_or(port_mode::loadbalancer);
}

result<json> service_for(const create_request& request, const std::string& owner) {
  const auto ports = aloft::api::each_port(request.ports);
  if (ports.size() > most_ports)
    return fail(
        ec::too_large,
        fmt::format("the task asks for {} ports, and a Service is given at most {}", ports.size(),
                    most_ports),
        "nodes reach each other with no open port; for more from outside, set kubernetes.ports to podip");
  json spec;
  spec["type"] = port_mode_of(request.offer) == port_mode::ingress ? "ClusterIP" : "LoadBalancer";
  spec["selector"] = {{owner_label, owner}, {cluster_label, request.cluster_id.text}, {role_label, "head"}};
  for (const int port : ports)
    spec["ports"].push_back({{"name", fmt::format("port-{}", port)}, {"port", port}, {"protocol", "TCP"}});
  return json{{"metadata", shared_metadata(request, owner, ports_object)}, {"spec", std::move(spec)}};
}

json ingress_for(const create_request& request, const std::string& owner) {
  json ingress{{"metadata", shared_metadata(request, owner, ports_object)}};
  auto& annotations = ingress["metadata"]["annotations"];
  annotations["nginx.ingress.kubernetes.io/use-regex"] = "true";
  annotations["nginx.ingress.kubernetes.io/rewrite-target"] = "/$2";
  ingress["spec"]["ingressClassName"] = ingress_class;
  for (const int port : aloft::api::each_port(request.ports)) {
    json route{{"path", ingress_path(request.offer.account, request.cluster_id, port) + "(/|$)(.*)"},
               {"pathType", "ImplementationSpecific"}};
    route["backend"]["service"]["name"] = shared_name(request, ports_object);
    route["backend"]["service"]["port"]["number"] = port;
    ingress["spec"]["rules"][0]["http"]["paths"].push_back(std::move(route));
  }
  return ingress;
}

std::string ingress_path(const account& where, const cluster_id& cluster, int port) {
  // Not the cluster's name, which another daemon may use too.
  return fmt::format("/aloft/{}/{}/{}", where.scope, cluster.text, port);
}

std::string balancer_of(const json& object) {
  return first_text(object, {"/status/loadBalancer/ingress/0/ip", "/status/loadBalancer/ingress/0/hostname"});
}

std::string entrance_of(const json& controller) {
  const auto balancer = balancer_of(controller);
  const auto ports = at(controller, "/spec/ports");
  for (const auto& port : ports) {
    if (at(port, "/name") != "http")
      continue;
    if (const auto number = at(port, "/port"); !balancer.empty() && number.is_number())
      return aloft::api::host_and_port(balancer, number.get<int>());
    const auto node =
        first_text(controller, {"/spec/externalIPs/0", "/metadata/annotations/skypilot.co~1external-ip"});
    if (const auto number = at(port, "/nodePort"); number.is_number())
      return aloft::api::host_and_port(node.empty() ? "localhost" : node, number.get<int>());
  }
  return "";
}

} // namespace aloft::kubernetes
