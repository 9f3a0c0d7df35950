#include "provision/kubernetes/listing/ledger.hpp"

#include <catch2/catch.hpp>

using namespace aloft;
using namespace aloft::kubernetes;
using Catch::Contains;

namespace {

using labels = std::map<std::string, std::string>;

constexpr auto skypilot = "skypilot.co/accelerator";
constexpr auto gke = "cloud.google.com/gke-accelerator";
constexpr auto gke_tpu = "cloud.google.com/gke-tpu-accelerator";
constexpr auto product = "nvidia.com/gpu.product";

accelerator_pool pool_of(labels given, const std::string& resource = nvidia_resource,
                         std::int64_t total = 8) {
  return pools_of({"n", std::move(given), {{resource, total}}}, {"example.com/npu"}).at(0);
}

node_summary h100_node(std::string name = "n") {
  return {std::move(name), {{product, "NVIDIA-H100-80GB-HBM3"}}, {{"cpu", 1000}, {nvidia_resource, 8}}};
}

pod_holding holder(std::string id, std::int64_t count, std::string node = "n") {
  return {std::move(id), std::move(node), {{nvidia_resource, count}}};
}

gpu_ledger ledger_of(const std::vector<node_summary>& nodes, const std::vector<pod_holding>& pods) {
  gpu_ledger ledger;
  ledger.take_pods_from(gpu_ledger{});
  for (const auto& node : nodes)
    ledger.set_node(node);
  for (const auto& pod : pods)
    ledger.set_pod(pod);
  return ledger;
}

/// Each share as `node model total/allocated/free`, and the reason.
std::string summary_of(const gpu_ledger& ledger, const std::vector<toleration>& tolerations = {}) {
  const auto text_of = [](std::optional<std::int64_t> count) { return count ? std::to_string(*count) : "?"; };
  std::string text;
  for (const auto& row : ledger.report(std::nullopt, tolerations)) {
    text += (text.empty() ? "" : " | ") + row.name;
    for (const auto& share : shares_of(row))
      text += ' ' + share.accelerator.value_or(share.resource) + ' ' + text_of(share.total) + '/' +
              text_of(share.allocated) + '/' + text_of(share.free);
    text += row.reason ? ": " + *row.reason : "";
  }
  return text;
}

} // namespace

TEST_CASE("every label scheme names its GPUs") {
  const std::vector<std::array<std::string, 3>> cases{{skypilot, "h100", "H100"},
                                                      {skypilot, "a100-80gb", "A100-80GB"},
                                                      {skypilot, "z9000", "Z9000"},
                                                      {gke, "nvidia-tesla-t4", "T4"},
                                                      {gke, "nvidia-tesla-a100", "A100"},
                                                      {gke, "nvidia-a100-80gb", "A100-80GB"},
                                                      {gke, "nvidia-h100-80gb", "H100"},
                                                      {gke, "nvidia-h100-mega-80gb", "H100-MEGA"},
                                                      {gke, "nvidia-h200-141gb", "H200"},
                                                      {"karpenter.k8s.aws/instance-gpu-name", "a10g", "A10G"},
                                                      {product, "NVIDIA-A100-SXM4-80GB", "A100-80GB"},
                                                      {product, "NVIDIA-L40S", "L40S"},
                                                      {product, "NVIDIA-GeForce-RTX-4090", "RTX4090"},
                                                      {"gpu.nvidia.com/class", "H100_NVLINK_80GB", "H100"},
                                                      {"nebius.com/gpu-name", "H200", "H200"}};
  for (const auto& [key, value, model] : cases) {
    CAPTURE(key, value);
    const auto pool = pool_of({{key, value}});
    CHECK(pool.model == model);
    CHECK(pool.label_key == key);
    CHECK(pool.label_value == value);
    CHECK(pool.problem.empty());
    CHECK(pool.is_named(model));
    CHECK(pool.is_named(value));
    CHECK(describes_accelerators(key));
  }
}

TEST_CASE("look-alike models differ, and letter case does not matter") {
  const std::map<std::string, std::string> products{{"l4", "NVIDIA-L4"},
                                                    {"l40", "NVIDIA-L40"},
                                                    {"l40s", "NVIDIA-L40S"},
                                                    {"a10", "NVIDIA-A10"},
                                                    {"a100", "NVIDIA-A100-SXM4-40GB"},
                                                    {"a100-80gb", "NVIDIA-A100-SXM4-80GB"}};
  for (const auto& [own, value] : products) {
    for (const auto& [wanted, other] : products) {
      CAPTURE(value, wanted);
      CHECK(pool_of({{product, value}}).is_named(wanted) == (wanted == own));
    }
  }
}

TEST_CASE("a bad label is reported only if no other scheme names the GPU") {
  const auto rescued = pool_of({{skypilot, "H100"}, {gke, ""}, {product, "NVIDIA-L4"}});
  CHECK(rescued.model == "L4");
  CHECK(rescued.problem.empty());
  CHECK(pool_of({{skypilot, "h200"}, {product, "NVIDIA-L4"}}).model == "H200");

  CHECK(pool_of({{skypilot, "H100"}}).problem ==
        "the label skypilot.co/accelerator=H100 must be in lower case");
  CHECK_THAT(pool_of({{gke, "h100"}}).problem, Contains("must start with"));
  CHECK_THAT(pool_of({{"nebius.com/gpu-name", "h100"}}).problem, Contains("upper case"));
  CHECK_THAT(pool_of({}).problem, Contains("no label"));
  CHECK_FALSE(pool_of({{skypilot, "H100"}}).is_named("H100"));
}

TEST_CASE("one maker's label does not name another's devices") {
  const labels both{{product, "NVIDIA-L4"}, {"amd.com/gpu.product-name", "AMD_Instinct_MI300X_OAM"}};
  CHECK(pool_of(both).model == "L4");
  CHECK(pool_of(both, amd_resource).model == "MI300X");
  CHECK(pool_of(both, tpu_resource).model == "");
  CHECK(pool_of({{skypilot, "mi300x"}}, amd_resource).model == "MI300X");
  CHECK(pool_of({{skypilot, "npu9"}}, "example.com/npu").model == "NPU9");
}

TEST_CASE("a MIG slice never passes for the whole card") {
  const std::string slice = "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb";
  for (const auto& pool :
       {pool_of({{product, "NVIDIA-A100-SXM4-40GB"}}, "nvidia.com/mig-1g.5gb"),
        pool_of({{"nvidia.com/mig-1g.5gb.product", slice}}, "nvidia.com/mig-1g.5gb"),
        pool_of({{product, slice}}), pool_of({{skypilot, "a100"}, {product, slice}}),
        pool_of({{gke, "nvidia-tesla-a100"}, {"cloud.google.com/gke-gpu-partition-size", "1g.5gb"}})}) {
    CAPTURE(pool.label_key);
    CHECK(pool.model == "A100-MIG-1G.5GB");
    CHECK(pool.is_named("a100-mig-1g.5gb"));
    CHECK_FALSE(pool.is_named("A100"));
    CHECK_FALSE(pool.is_named("A100-40GB"));
  }
}

TEST_CASE("TPU names come with their topologies") {
  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"tpu-v6e-1", 1, "tpu-v6e-slice 1 1x1"},
      {"TPU-v6e-8", 1, "tpu-v6e-slice 8 2x4"},
      {"tpu-v6e-slice", 4, "tpu-v6e-slice 4 2x2"},
      {"tpu-v6e-16", 1, "tpu-v6e-slice 16 "},
      {"tpu-v5litepod-4", 1, "tpu-v5-lite-podslice 4 2x2"},
      {"tpu-v5lite-8", 1, "tpu-v5-lite-device 8 2x4"},
      {"tpu-v5p-8", 1, "tpu-v5p-slice 4 2x2x1"},
      {"tpu-v5p-4", 1, "tpu-v5p-slice 4 2x2x1"},
      {"tpu-v4-8", 1, "tpu-v4-podslice 4 2x2x1"},
      {"tpu-v9", 2, "tpu-v9 2 "}};
  for (const auto& [name, count, expected] : cases) {
    const auto wanted = tpu_request_for(name, count);
    CHECK(wanted.model + ' ' + std::to_string(wanted.chips) + ' ' + wanted.topology == expected);
  }

  const auto with_topology = [](const std::string& topology) {
    return pool_of({{gke_tpu, "tpu-v6e-slice"}, {tpu_topology_label, topology}}, tpu_resource, 4);
  };
  CHECK(with_topology("2x2").problem.empty());
  CHECK(with_topology("2x2").is_named("tpu-v6e-4"));
  CHECK_FALSE(with_topology("2x2").is_named("tpu-v5p-4"));
  CHECK(with_topology("4x4").problem == "part of a 4x4 slice that spans hosts");
  CHECK_THAT(with_topology("2x").problem, Contains("not a topology"));
}

TEST_CASE("the ledger follows pods as they come, change and go") {
  auto ledger = ledger_of({h100_node(), {"cpu-only"}}, {holder("a", 2), holder("b", 1), holder("a", 2)});
  CHECK(summary_of(ledger) == "n H100 8/3/5");
  auto ending = holder("b", 1);
  ending.is_ending = true;
  ledger.set_pod(ending);
  CHECK(ledger.usage_of("n", nvidia_resource)->ending == 1);
  ledger.set_pod({"a", "n"});
  ledger.remove_pod("never seen");
  CHECK(summary_of(ledger) == "n H100 8/1/7");
  ledger.remove_node("n");
  CHECK(summary_of(ledger) == "n nvidia.com/gpu ?/1/?: the node is not listed");
  CHECK_FALSE(ledger.has_accelerators());
  ledger.remove_pod("b");
  CHECK(summary_of(ledger) == "");
}

TEST_CASE("what is held is unknown without the pods, and a new listing replaces the old") {
  gpu_ledger ledger;
  ledger.set_node(h100_node());
  CHECK(summary_of(ledger) == "n H100 8/?/?: the pods could not be listed");
  ledger.take_pods_from(ledger_of({}, {holder("a", 2)}));
  ledger.take_pods_from(ledger_of({}, {holder("b", 9)}));
  CHECK(summary_of(ledger) == "n H100 8/9/0");
  ledger.take_nodes_from(ledger_of({h100_node("m"), h100_node()}, {}));
  CHECK(summary_of(ledger) == "m H100 8/0/8 | n H100 8/9/0");
  ledger.forget_pods();
  CHECK_FALSE(ledger.usage_of("n", nvidia_resource).has_value());
}

TEST_CASE("an unavailable node has nothing free, and says why") {
  auto node = h100_node();
  const auto summary = [&](const std::vector<toleration>& tolerations = {}) {
    return summary_of(ledger_of({node}, {holder("a", 2)}), tolerations);
  };
  node.taints = {{nvidia_resource, "present", "NoSchedule"}, {"soft", "", "PreferNoSchedule"}};
  CHECK(summary() == "n H100 8/2/6");
  node.taints.push_back({"team", "red", "NoExecute"});
  CHECK(summary() == "n H100 8/2/0: tainted team=red:NoExecute");
  for (const auto& fits : std::vector<toleration>{
           {"team", "", "red"}, {"team", "Equal", "red", "NoExecute"}, {"team", "Exists"}, {"", "Exists"}})
    CHECK(summary({fits}) == "n H100 8/2/6");
  for (const auto& misses : std::vector<toleration>{
           {"team", "Equal", "blue"}, {"team", "Exists", "", "NoSchedule"}, {"other", "Exists"}})
    CHECK_THAT(summary({misses}), Contains("tainted"));
  node.is_cordoned = true;
  CHECK(summary() == "n H100 8/2/0: cordoned");
  node.unready = "no kubelet";
  CHECK(summary() == "n H100 8/2/0: not ready: no kubelet");

  node = h100_node();
  node.allocatable[nvidia_resource] = 0;
  CHECK(summary() == "n H100 0/2/0: no nvidia.com/gpu is allocatable; check its device plugin");
  node = {"n", {{gke_tpu, "tpu-v6e-slice"}, {tpu_topology_label, "4x4"}}, {{tpu_resource, 4}}};
  CHECK(summary_of(ledger_of({node}, {})) == "n tpu-v6e-slice 4/0/0: part of a 4x4 slice that spans hosts");
}

TEST_CASE("slices are counted beside a node's whole GPUs, not with them") {
  auto node = h100_node();
  node.allocatable["nvidia.com/mig-1g.10gb"] = 7;
  node.allocatable["nvidia.com/mig-2g.20gb"] = 0;
  node.taints = {{nvidia_resource, "", "NoSchedule"}};
  const pod_holding both{"a", "n", {{nvidia_resource, 1}, {"nvidia.com/mig-1g.10gb", 3}}};
  auto ledger = ledger_of({node}, {both});
  CHECK(summary_of(ledger) == "n H100 8/1/7 H100-MIG-1G.10GB 7/3/4");
  ledger.remove_pod("a");
  CHECK(summary_of(ledger) == "n H100 8/0/8 H100-MIG-1G.10GB 7/0/7");
}
