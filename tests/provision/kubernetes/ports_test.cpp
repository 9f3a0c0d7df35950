#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "provision/kubernetes/port_objects.hpp"

namespace aloft::kubernetes {

TEST_CASE("the ingress controller is reached by its balancer, else by its node port") {
  const auto entrance = [](const char* changes) {
    auto controller = nlohmann::json::parse(R"({"spec": {"ports": [
        {"name": "https", "port": 443, "nodePort": 30443}, {"name": "http", "port": 80, "nodePort": 30080}]}})");
    controller.merge_patch(nlohmann::json::parse(changes));
    return entrance_of(controller);
  };
  CHECK(entrance(R"({"status": {"loadBalancer": {"ingress": [{"ip": "fd00::1"}]}}})") == "[fd00::1]:80");
  CHECK(entrance(R"({"status": {"loadBalancer": {"ingress": [{"hostname": "lb"}]}}})") == "lb:80");
  CHECK(entrance(R"({"spec": {"externalIPs": ["192.0.2.1"]}})") == "192.0.2.1:30080");
  CHECK(entrance(R"({"metadata": {"annotations": {"skypilot.co/external-ip": "192.0.2.2"}}})") ==
        "192.0.2.2:30080");
  CHECK(entrance(R"({"status": {"loadBalancer": {}}})") == "localhost:30080");
  CHECK(entrance(R"({"spec": {"ports": [{"name": "http", "port": 80}]}})").empty());
  CHECK(entrance(R"({"spec": null})").empty());
}

} // namespace aloft::kubernetes
