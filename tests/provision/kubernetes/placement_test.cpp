#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "provision/kubernetes/fit.hpp"
#include "provision/kubernetes/pod_spec.hpp"

namespace aloft::kubernetes {
namespace {

using Catch::Contains;
using nlohmann::json;
using texts = std::vector<std::string>;

constexpr auto product_label = "nvidia.com/gpu.product";
constexpr auto skypilot = "skypilot.co/accelerator";
constexpr auto gke = "cloud.google.com/gke-accelerator";
const string_map h100{{product_label, "NVIDIA-H100-80GB-HBM3"}};

string_map with(string_map labels, string_map more) {
  labels.merge(more);
  return labels;
}

/// A cluster, and a launch on it.
struct site {
  gpu_ledger cluster;
  bool sees_nodes = true;
  offer wanted{.cpus = 4, .memory_gib = 16, .accelerator = "H100", .accelerator_count = 1, .image = "i"};
  pod_details details;
  size_t count = 1;

  site() { cluster.take_pods_from(gpu_ledger{}); }

  void add(const std::string& name, string_map labels,
           std::map<std::string, std::int64_t> devices = {{nvidia_resource, 8}}, node_summary node = {}) {
    node.name = name;
    node.labels = std::move(labels);
    // Whatever the architecture is here.
    const auto plain = json::parse(build_pods({.node_names = {"n"}}, "me", {}).value().pods.at(0));
    node.labels.merge(plain["spec"]["nodeSelector"].get<string_map>());
    node.allocatable = {{"cpu", 64'000}, {"memory", 512'000'000'000}};
    node.allocatable.merge(devices);
    cluster.set_node(std::move(node));
  }

  void hold(const std::string& node, std::int64_t gpus, bool is_ending = false) {
    cluster.set_pod({node + std::to_string(gpus), node, {{nvidia_resource, gpus}}, is_ending});
  }

  void ask_for(std::string model, int each = 1) {
    wanted.accelerator = std::move(model);
    wanted.accelerator_count = each;
  }

  result<std::vector<pod_placement>> placements() const {
    return placements_for(wanted, details, sees_nodes ? &cluster : nullptr, cluster.keys());
  }

  json pod() {
    wanted.details = write_details(details);
    const pod_plan plan{.placement = placements().value().at(0), .has_nvidia_runtime = true};
    return json::parse(build_pods({.offer = wanted, .node_names = {"n"}}, "me", plan).value().pods.at(0));
  }
  json spec() { return pod()["spec"]; }
  json limits() { return spec()["containers"][0]["resources"]["limits"]; }
  json terms() {
    return spec()["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
                 ["nodeSelectorTerms"];
  }

  /// The nodes that its selector and affinity admit.
  texts admitted() {
    const auto needs = read_needs(pod().dump()).value();
    texts names;
    for (const auto& [name, entry] : cluster.nodes())
      if (matches(entry.node, needs.selector) &&
          (needs.affinity.empty() || matches_any(entry.node, needs.affinity)))
        names.push_back(name);
    return names;
  }

  fit verdict() {
    return assess_fit(cluster, placements().value().at(0), read_needs(pod().dump()).value(), count);
  }
  std::string lack() { return verdict().why.message; }
};

TEST_CASE_METHOD(site, "all the nodes of a model are usable, each by its own label, and no others") {
  add("hbm", with(h100, {{skypilot, ""}}));
  add("pcie", {{product_label, "NVIDIA-H100-PCIe"}});
  add("gke", {{gke, "nvidia-h100-80gb"}});
  add("gke-slices", {{gke, "nvidia-h100-80gb"}, {"cloud.google.com/gke-gpu-partition-size", "1g.10gb"}});
  add("relabelled", with(h100, {{skypilot, "l40s"}}));
  add("plain", {}, {});
  CHECK(admitted() == texts{"gke", "hbm", "pcie"});
  ask_for("H100-MIG-1g.10gb");
  CHECK(admitted() == texts{"gke-slices"});
  ask_for("L4");
  CHECK(lack() == "no node has L4 GPUs; the cluster has H100, H100-MIG-1G.10GB, L40S");
}

TEST_CASE_METHOD(site, "a pod asks for the resource under which the model is offered") {
  cluster = gpu_ledger{{"example.com/gpu"}};
  add("amd", {{skypilot, "mi300x"}}, {{amd_resource, 8}});
  add("mixed", {{product_label, "NVIDIA-A100-SXM4-40GB"}},
      {{nvidia_resource, 1}, {"nvidia.com/mig-1g.5gb", 7}});
  add("custom", {{skypilot, "z1"}}, {{"example.com/gpu", 2}});
  const auto [model, resource, has_runtime] = GENERATE(table<std::string, std::string, bool>({
      {"MI300X", amd_resource, false},
      {"A100", nvidia_resource, true},
      {"a100-mig-1g.5gb", "nvidia.com/mig-1g.5gb", true},
      {"Z1", "example.com/gpu", false},
  }));
  ask_for(model);
  CHECK(limits() == json{{resource, "1"}});
  CHECK(spec()["tolerations"][0]["key"] == resource);
  CHECK(spec().contains("runtimeClassName") == has_runtime);
  CHECK(lack() == "");
}

TEST_CASE_METHOD(site, "without a listing of nodes, the usual labels of that model alone are asked for") {
  sees_nodes = false;
  add("40", {{product_label, "NVIDIA-A100-SXM4-40GB"}});
  add("80", {{product_label, "NVIDIA-A100-SXM4-80GB"}});
  add("gke", {{gke, "nvidia-tesla-a100"}});
  ask_for("A100");
  CHECK(admitted() == texts{"40", "gke"});
  ask_for("MI300X");
  CHECK(limits().contains(amd_resource));
}

TEST_CASE_METHOD(site,
                 "an autoscaler is asked for a model by its own label, and existing nodes still serve") {
  using enum autoscaler_kind;
  const auto [autoscaler, model, key, value] =
      GENERATE(table<autoscaler_kind, std::string, std::string, std::string>({
          {generic, "L4", skypilot, "l4"},
          {autoscaler_kind::gke, "H100", "cloud.google.com/gke-accelerator", "nvidia-h100-80gb"},
          {autoscaler_kind::gke, "T4", "cloud.google.com/gke-accelerator", "nvidia-tesla-t4"},
          {autoscaler_kind::gke, "A100-80GB", "cloud.google.com/gke-accelerator", "nvidia-a100-80gb"},
          {karpenter, "A10G", "karpenter.k8s.aws/instance-gpu-name", "a10g"},
          {coreweave, "L40", "gpu.nvidia.com/class", "L40"},
          {nebius, "H200", "nebius.com/gpu-name", "H200"},
      }));
  details.autoscaler = autoscaler;
  ask_for(model);
  const json own{
      {"matchExpressions", {{{"key", key}, {"operator", "In"}, {"values", json::array({value})}}}}};
  CHECK(terms() == json::array({own}));
  add("old", {{product_label, "NVIDIA-" + model}});
  CHECK(terms()[0] == own);
  CHECK(admitted() == texts{"old"});
}

TEST_CASE_METHOD(site, "a pod takes all the TPUs of one host") {
  const auto add_tpus = [&](const std::string& topology, int chips) {
    add(topology, {{"cloud.google.com/gke-tpu-accelerator", "tpu-v6e-slice"}, {tpu_topology_label, topology}},
        {{tpu_resource, chips}});
  };
  add_tpus("4x4", 4);
  ask_for("tpu-v6e-4");
  CHECK_THAT(lack(), Contains("spans hosts"));
  add_tpus("2x2", 4);
  CHECK(admitted() == texts{"2x2"});
  CHECK(limits() == json{{tpu_resource, "4"}});
  ask_for("tpu-v6e-slice", 1);
  CHECK(lack() == "a pod takes all of a node's tpu-v6e-slice chips, and nodes have 4, not 1");
  ask_for("tpu-v5litepod-8");
  CHECK(spec()["nodeSelector"]["cloud.google.com/gke-tpu-accelerator"] == "tpu-v5-lite-podslice");
  CHECK(spec()["nodeSelector"][tpu_topology_label] == "2x4");
  ask_for("tpu-v5litepod-16");
  CHECK_THAT(placements().error().message, Contains("no topology of 16 on one host"));
}

TEST_CASE_METHOD(site, "spot nodes are found by their vendor's label, whose taint is tolerated") {
  const auto [key, value] = GENERATE(table<std::string, std::string>({
      {"cloud.google.com/gke-spot", "true"},
      {"karpenter.sh/capacity-type", "spot"},
      {"eks.amazonaws.com/capacityType", "SPOT"},
      {"kubernetes.azure.com/scalesetpriority", "spot"},
  }));
  wanted.spot = true;
  add("regular", h100);
  CHECK(lack() == "no node with H100 GPUs is a spot node");
  add("spot", with(h100, {{key, value}}), {{nvidia_resource, 8}}, {.taints = {{key, value, "NoSchedule"}}});
  CHECK(lack() == "");
  CHECK(spec()["nodeSelector"][key] == value);
  sees_nodes = false;
  CHECK(admitted() == texts{"spot"});
}

TEST_CASE_METHOD(site, "allowed nodes and flex-start narrow the choice") {
  add("a", h100);
  add("b", with(h100, {{"pool", "x"}}));
  add("c", h100);
  details.nodes = {{{"pool", "x"}}, {"a"}};
  CHECK(admitted() == texts{"a", "b"});
  details.nodes = {.names = {"d"}};
  CHECK(lack() == "kubernetes.allowed_nodes leaves no node with H100 GPUs");
  details.dws = true;
  CHECK(spec()["nodeSelector"]["cloud.google.com/gke-flex-start"] == "true");
  details.queue = "q";
  CHECK(!spec()["nodeSelector"].contains("cloud.google.com/gke-flex-start"));
}

TEST_CASE_METHOD(site, "the fast network is that of the model's nodes") {
  const std::string type = "node.kubernetes.io/instance-type";
  const auto [key, value, gains] = GENERATE_COPY(table<std::string, std::string, texts>({
      {"nebius.com/node-group-id", "x", {"mlx5_7:1"}},
      {"node-role.together.ai/worker", "", {"mlx5_7:1"}},
      {"ib.coreweave.cloud/speed", "400G", {R"("rdma/ib":"1")", "ibp"}},
      {"oci.oraclecloud.com/rdma.host_id", "x", {"NCCL_IB_GID_INDEX"}},
      {"topology.k8s.aws/zone-id", "x", {R"("vpc.amazonaws.com/efa":"8")", "FI_PROVIDER"}},
      {type,
       "a3-edgegpu-8g",
       {"devices.gke.io/container.tcpx-daemon", "vpc4", "NCCL_GPUDIRECTTCPX_CTRL_DEV"}},
      {type, "a3-megagpu-8g", {"devices.gke.io/container.tcpxo-daemon", "vpc8", "NCCL_FASTRAK_IFNAME"}},
      {type, "a3-ultragpu-8g", {"eth9", "rdma-7", "tuner_config_a3u"}},
      {"cloud.google.com/machine-family", "a4", {"rdma-0", "tuner_config_a4"}},
  }));
  details.fast_network = true;
  ask_for("H100", 2);
  add("another model", {{product_label, "NVIDIA-L4"}, {"nebius.com/x", ""}});
  add("slow", h100);
  CHECK_THAT(placements().error().message, Contains("no node with H100 GPUs is seen to have a fast network"));
  add("fast", with(h100, {{key, value}}), {{nvidia_resource, 8}, {"vpc.amazonaws.com/efa", 32}});
  CHECK(spec()["containers"][0]["securityContext"]["capabilities"]["add"] == json::array({"IPC_LOCK"}));
  for (const auto& gain : gains)
    CHECK_THAT(pod().dump(), Contains(gain));
}

TEST_CASE_METHOD(site, "with no such node yet, the autoscaler says which fast network to expect") {
  details.fast_network = true;
  details.autoscaler = autoscaler_kind::gke;
  ask_for("H100-MEGA-80GB", 8);
  CHECK(spec()["containers"][1]["name"] == "tcpxo-daemon");
  ask_for("L4");
  CHECK(!placements());
}

TEST_CASE_METHOD(site, "a pod that no node could take is told what is missing") {
  CHECK(lack() == "no node has H100 GPUs, or any other accelerator");
  add("unnamed", {});
  CHECK_THAT(verdict().why.hint, Contains("feature discovery") && Contains("kubernetes.autoscaler"));
  add("a", h100);
  add("b", h100, {{nvidia_resource, 4}});
  ask_for("H100", 16);
  CHECK(lack() == "no node has 16 H100 GPUs; the most that one offers is 8");
  ask_for("H100", 4);
  count = 4;
  CHECK(lack() == "4 such pods are needed, and the 2 nodes with H100 GPUs could hold only 3");
  count = 1;
  wanted.cpus = 64;
  CHECK(lack() == "");
  wanted.memory_gib = 600;
  CHECK(lack() == "no node with H100 GPUs has 600 GB of memory; the most that one offers is 512");
  ask_for("", 0);
  wanted.cpus = 64.5;
  CHECK(lack() == "no node has 64.5 CPUs; the most that one offers is 64");
  details.pod_configs = {
      {R"({"spec": {"containers": [{"resources": {"requests": {"cpu": 1, "memory": "1Gi"}}}]}})"}};
  CHECK(lack() == "");
  details.pod_configs.push_back({R"({"spec": {"nodeSelector": {"pool": "x"}}})"});
  CHECK(lack() == "no node matches the pod's nodeSelector, which asks for pool=x");
  CHECK(verdict().room == room::none);
}

TEST_CASE_METHOD(site, "nodes are unavailable only as far as the pod does not tolerate it") {
  add("cordoned", h100, {{nvidia_resource, 8}}, {.is_cordoned = true});
  add("down", h100, {{nvidia_resource, 8}}, {.unready = "no news"});
  add("reserved", h100, {{nvidia_resource, 8}}, {.taints = {{"team", "x", "NoSchedule"}}});
  CHECK(lack() ==
        "no node with H100 GPUs is available: cordoned (cordoned), down (not ready: no news), "
        "reserved (tainted team=x:NoSchedule)");
  details.pod_configs = {{R"({"spec": {"tolerations": [{"key": "team", "value": "x"}]}})"}};
  CHECK(lack() == "");
  count = 17;
  ask_for("H100", 1);
  CHECK_THAT(lack(), Contains("could hold only 8; unavailable: cordoned"));
  CHECK(verdict().room == room::unavailable);
  details.pod_configs = {{R"({"spec": {"tolerations": [{"operator": "Exists"}]}})"}};
  CHECK(lack() == "");
}

TEST_CASE_METHOD(site, "a node whose device plugin is down is unavailable, not too small") {
  add("a", h100, {{nvidia_resource, 0}});
  CHECK(lack() ==
        "no node with H100 GPUs is available: a (no nvidia.com/gpu is allocatable; check its device plugin)");
  CHECK(verdict().room == room::unavailable);
  wanted.cpus = 65;
  CHECK(verdict().room == room::none);
}

TEST_CASE_METHOD(site, "an autoscaler is not asked for a whole card in place of a slice") {
  details.autoscaler = autoscaler_kind::generic;
  add("slices", {{product_label, "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb"}});
  ask_for("A100-MIG-1g.5gb");
  CHECK(admitted() == texts{"slices"});
  CHECK_THAT(terms().dump(), !Contains(skypilot));
}

TEST_CASE_METHOD(site, "GPUs that are held are not free, unless their holder is leaving") {
  add("a", h100);
  add("b", h100);
  hold("a", 5);
  hold("b", 6);
  ask_for("H100", 4);
  CHECK(verdict().room == room::taken);
  CHECK(verdict().nodes == texts{"a", "b"});
  CHECK(lack() ==
        "too few H100 GPUs are free: the task needs 4 on one node, and the cluster has 5 free, at most 3 on "
        "a node");
  ask_for("H100", 2);
  count = 2;
  CHECK(verdict().room == room::enough);
  count = 3;
  CHECK(verdict().room == room::taken);
  hold("b", 6, true);
  CHECK(verdict().room == room::soon);
  cluster.forget_pods();
  CHECK(verdict().room == room::enough);
}

TEST_CASE_METHOD(site, "what others place is not judged") {
  details.pod_configs = {
      {GENERATE(R"({"spec": {"schedulerName": "volcano"}})", R"({"spec": {"nodeName": "a"}})",
                R"({"spec": {"schedulingGates": [{"name": "g"}]}})",
                R"({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}})")}};
  CHECK(verdict().room == room::enough);
}

} // namespace
} // namespace aloft::kubernetes
