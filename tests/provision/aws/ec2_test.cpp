#include <catch2/catch.hpp>
#include <fmt/core.h>

#include "provision/aws/errors.hpp"
#include "provision/aws/instances.hpp"
#include "provision/aws/quotas.hpp"
#include "provision/aws/run_request.hpp"

namespace aloft::aws {
namespace {

using Catch::Contains;
using names = std::vector<std::string>;

refusal refusal_of(int status, const std::string& code, const std::string& message = "No.") {
  return classify(
      {"RunInstances", status,
       fmt::format(
           "<Response><Errors><Error><Code>{}</Code><Message>{}</Message></Error></Errors></Response>", code,
           message)});
}

TEST_CASE("an error is classed by its code before its status") {
  const auto [status, code, expected, extent] = GENERATE(table<int, std::string, ec, reach>({
      {500, "InsufficientInstanceCapacity", ec::no_capacity, reach::offer},
      {400, "Unsupported", ec::no_capacity, reach::offer},
      {400, "UnsupportedOperation", ec::failed, reach::offer},
      {400, "VcpuLimitExceeded", ec::quota_exceeded, reach::offer},
      {400, "VolumeLimitExceeded", ec::quota_exceeded, reach::region},
      {401, "AuthFailure", ec::forbidden, reach::account},
      {403, "UnauthorizedOperation", ec::forbidden, reach::region},
      {503, "RequestLimitExceeded", ec::unavailable, reach::offer},
      {400, "IdempotentParameterMismatch", ec::outcome_unknown, reach::offer},
      {400, "RequestTimeout", ec::unavailable, reach::offer},
      {400, "PriorRequestNotComplete", ec::unavailable, reach::offer},
      {400, "IDPCommunicationError", ec::unavailable, reach::offer},
      {500, "InternalError", ec::unavailable, reach::offer},
      {404, "SomethingNew", ec::failed, reach::offer},
  }));
  const auto refused = refusal_of(status, code);
  CHECK(refused.code == code);
  CHECK(refused.why.code == expected);
  CHECK(refused.why.extent == extent);
  CHECK(refused.why.message == fmt::format("RunInstances failed with {}: No", code));
}

TEST_CASE("throttling says that nothing was done, and a timeout does not") {
  CHECK(is_throttling("EC2ThrottledException"));
  CHECK(is_throttling("ThrottledException"));
  CHECK(!is_throttling("RequestTimeout"));
  CHECK(!is_throttling("PriorRequestNotComplete"));
}

TEST_CASE("the errors of STS and of Service Quotas are read too, and a web page is none") {
  CHECK(classify({"A", 400, "<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>"}).code ==
        "Throttling");
  CHECK(classify({"A", 400, R"({"__type":"x#AccessDeniedException"})"}).why.code == ec::forbidden);
  CHECK(classify({"A", 404, "<html><h1>Not Found</h1></html>"}).why ==
        failure{ec::failed, "A was answered with HTTP 404"});
  CHECK_THAT(refusal_of(403, "SignatureDoesNotMatch", "Wrong.\n\ntoken:hunter2").why.message,
             !Contains("hunter2"));
}

names cluster_of(int size, int step = 1) {
  names all{"a-1-x7-2-head"};
  for (int rank = 1; rank < size; ++rank)
    all.push_back(fmt::format("a-1-x7-2-worker{}", rank * step));
  return all;
}

TEST_CASE("the names of a call's nodes come back from their tag") {
  CHECK(pack_names(cluster_of(1000)) == "a-1-x7-2- head worker1..999");
  const auto all = GENERATE(cluster_of(1), cluster_of(2), cluster_of(12), cluster_of(5, 2),
                            names{"a", "b1", "b2"}, names{"a-x09", "a-x010", "a-x0", "a-x1"},
                            names{"a-1", "a-2", "a-b-3"}, names{"a-b-1", "a-c-1"});
  CHECK(unpack_names(pack_names(all)) == all);
  CHECK(unpack_names("a- w1..18446744073709551615").size() == 10'000);
}

TEST_CASE("each name is in one batch, whose tag EC2 takes") {
  const auto all = cluster_of(200, 3);
  const std::vector<reservation> reserved{
      {"cr-1", "p5", "a", 3}, {"cr-2", "p5", "b", 9}, {"cr-3", "p4", "a", 9}, {"cr-4", "p5", "a", 1}};
  names seen;
  std::map<std::string, size_t> sizes;
  const auto batches = batches_for(all, reserved, "p5", "a");
  for (const auto& one : batches) {
    CHECK(pack_names(one.names).size() <= longest_tag_value);
    seen.insert(seen.end(), one.names.begin(), one.names.end());
    sizes[one.reservation ? one.reservation->id : ""] += one.names.size();
  }
  CHECK_THAT(seen, Catch::UnorderedEquals(all));
  CHECK(sizes == std::map<std::string, size_t>{{"", 196}, {"cr-1", 3}, {"cr-4", 1}});
  CHECK(!batches.front().reservation);
  CHECK(batches_for(cluster_of(500), {}, "p5", "a").size() == 1);
}

std::vector<element> nodes_with(const std::string& xml, const std::string& address = "public") {
  return nodes_in(
      element::parse(
          fmt::format(
              "<item><instancesSet><item><instanceId>i-1</instanceId>{}<tagSet>"
              "<item><key>aloft-nodes</key><value>a- head worker1..2</value></item>"
              "<item><key>aloft-address</key><value>{}</value></item></tagSet></item></instancesSet></item>",
              xml, address))
          .value());
}

TEST_CASE("an instance runs only with the address that it is reached by, and is gone only when EC2 says so") {
  const std::string inner = "<privateIpAddress>10.0.0.1</privateIpAddress>";
  const std::string both = inner + "<ipAddress>192.0.2.1</ipAddress>";
  using enum instance_state;
  const auto [state, more, address, expected] =
      GENERATE_COPY(table<std::string, std::string, std::string, instance_state>({
          {"pending", both, "public", starting},
          {"running", both, "public", running},
          {"running", inner, "public", starting},
          {"running", both, "private", running},
          {"running", "", "private", starting},
          {"stopping", "", "public", stopping},
          {"stopped", "", "public", stopped},
          {"shutting-down", "", "public", broken},
          {"terminated", "", "public", gone},
          {"hibernating", "", "public", starting},
          {"", "", "public", starting},
      }));
  const auto node = read_instance(
      nodes_with(
          fmt::format("<amiLaunchIndex>2</amiLaunchIndex><instanceState><name>{}</name></instanceState>{}",
                      state, more),
          address)
          .at(0));
  CHECK(node.name == "a-worker2");
  CHECK(node.state == expected);
  CHECK(node.public_address == (more == both && address == "public" ? "192.0.2.1" : ""));
}

TEST_CASE("a copy of a node is no node") {
  CHECK(nodes_with("<clientToken>aloft-1</clientToken>").size() == 1);
  CHECK(nodes_with("<clientToken>console-1</clientToken>").empty());
  CHECK(nodes_with("<amiLaunchIndex>3</amiLaunchIndex>").empty());
}

TEST_CASE("each tier is a volume that EBS allows at that size") {
  const auto [tier, size, expected] = GENERATE(table<disk_class, int, std::string>({
      {disk_class::low, 256, "VolumeType=standard&BlockDeviceMapping.1.DeviceName"},
      {disk_class::low, 1025, "VolumeType=gp3&BlockDeviceMapping.1.DeviceName"},
      {disk_class::medium, 256,
       "gp3&BlockDeviceMapping.1.Ebs.Iops=3500&BlockDeviceMapping.1.Ebs.Throughput=218&"},
      {disk_class::high, 256,
       "gp3&BlockDeviceMapping.1.Ebs.Iops=7000&BlockDeviceMapping.1.Ebs.Throughput=437&"},
      {disk_class::high, 8, "gp3&BlockDeviceMapping.1.Ebs.Iops=4000&"},
      {disk_class::best, 256, "io2&BlockDeviceMapping.1.Ebs.Iops=20000&BlockDeviceMapping.1.DeviceName"},
      {disk_class::ultra, 10, "io2&BlockDeviceMapping.1.Ebs.Iops=5000&"},
  }));
  const blueprint plan{.details = {.disk_tier = tier}, .disk_gib = size};
  CHECK_THAT(run_instances(plan, {{"n"}}, {"subnet-1"}, "").body("v"), Contains(expected));
}

TEST_CASE("a family's quota goes by all of its letters") {
  CHECK(quota_for("g6e.xlarge", false)->code == "L-DB2E81BA");
  CHECK(quota_for("p4d.24xlarge", true)->subject == "spot P instances");
  CHECK(!quota_for("p5.48xlarge", true));
  CHECK(quota_for("inf2.xlarge", false)->subject == "on-demand Inf instances");
  CHECK(quota_for("i4i.xlarge", false)->subject == "on-demand standard instances");
  CHECK(!quota_for("hpc7a.96xlarge", false));
  CHECK(!quota_for("", false));
}

TEST_CASE("the default image has the driver that the machine needs") {
  const auto for_model = [](std::string model, bool is_arm64 = false, bool efa = false) {
    return default_image_for({.accelerator = std::move(model), .is_arm64 = is_arm64}, efa);
  };
  CHECK(for_model("").tag == "skypilot:custom-cpu-ubuntu");
  CHECK(for_model("T4g", true).tag == "skypilot:custom-gpu-ubuntu-arm64");
  CHECK_THAT(for_model("T4g", true).series, Contains("ARM64 Base OSS"));
  CHECK_THAT(for_model("V100-32GB").series, Contains("Proprietary"));
  CHECK_THAT(for_model("Trainium").series, Contains("Neuron"));
  CHECK(for_model("K80").series.empty());
  CHECK(for_model("H100", false, true).tag.empty());
}

} // namespace
} // namespace aloft::aws
