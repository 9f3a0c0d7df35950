#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "core/cluster/accelerators.hpp"
#include "provision/kubernetes/offers.hpp"
#include "provision/kubernetes/pod_spec.hpp"
#include "provision/kubernetes/pod_state.hpp"

namespace aloft::kubernetes {
namespace {

using Catch::Contains;
using nlohmann::json;
using texts = std::vector<std::string>;

TEST_CASE("products have the model names that task files use") {
  const auto [product, model] = GENERATE(table<std::string, std::string>({
      {"NVIDIA-H100-80GB-HBM3", "H100"},
      {"NVIDIA H100 80GB HBM3", "H100"},
      {"H100_NVLINK_80GB", "H100"},
      {"nvidia-h100-mega-80gb", "H100-MEGA"},
      {"nvidia-h200-141gb", "H200"},
      {"NVIDIA-A100-SXM4-80GB", "A100-80GB"},
      {"NVIDIA A100-PCIE-40GB", "A100"},
      {"nvidia-tesla-a100", "A100"},
      {"NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", "A100-MIG-1G.5GB"},
      {"Tesla T4", "T4"},
      {"NVIDIA-L40S", "L40S"},
      {"NVIDIA GeForce RTX 4090", "RTX4090"},
      {"NVIDIA-RTX-6000-Ada-Generation", "RTX6000-ADA"},
      {"NVIDIA-Z9000", "Z9000"},
  }));
  CHECK(accelerator_model(product) == model);
  CHECK(accelerator_matches(model, product));
  CHECK(accelerator_matches(product, product));
}

TEST_CASE("models match whole, in any case") {
  const texts models{"L4", "L40", "L40S", "A10", "A10G", "A100", "A100-80GB", "H100", "H200", "GH200"};
  for (const auto& wanted : models)
    for (const auto& present : models)
      CHECK(accelerator_matches(wanted, "NVIDIA-" + present) == (wanted == present));
  CHECK(accelerator_matches("h100", "NVIDIA-H100-80GB-HBM3"));
  CHECK(accelerator_matches("H100-80GB", "NVIDIA-H100-80GB-HBM3"));
  CHECK(!accelerator_matches("H100-80GB", "NVIDIA-H100-NVL"));
  CHECK(!accelerator_matches("", "NVIDIA"));
}

TEST_CASE("each node is judged by its own label") {
  const auto labelled = [](string_map labels) { return node{.metadata = {.labels = std::move(labels)}}; };
  const auto available = gpu_labels_of({
      labelled({{"nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3"}, {"skypilot.co/accelerator", ""}}),
      labelled({{"nvidia.com/gpu.product", "NVIDIA-H100-PCIe"}}),
      labelled({{"cloud.google.com/gke-accelerator", "nvidia-h100-80gb"}}),
      labelled({{"skypilot.co/accelerator", "l40s"}, {"nvidia.com/gpu.product", "NVIDIA-L4"}}),
      node{{.labels = {{"skypilot.co/accelerator", "mi300x"}}}, {{{"amd.com/gpu", "8"}}}},
      labelled({}),
  });
  CHECK(json(place_gpus("h100", available).value().labels) == R"({
    "cloud.google.com/gke-accelerator": ["nvidia-h100-80gb"],
    "nvidia.com/gpu.product": ["NVIDIA-H100-80GB-HBM3", "NVIDIA-H100-PCIe"]})"_json);
  CHECK(place_gpus("MI300X", available).value().resource == "amd.com/gpu");
  const auto refused = place_gpus("L4", available).error();
  CHECK(refused.code == ec::no_capacity);
  CHECK(refused.message == "no node has L4 GPUs; the cluster has H100, L40S, MI300X");
}

TEST_CASE("without a listing of nodes, the usual labels of that model alone are asked for") {
  CHECK(place_gpus("A100", likely_gpu_labels("A100")).value().labels.at("nvidia.com/gpu.product") ==
        texts{"A100", "NVIDIA-A100", "NVIDIA-A100-PCIE-40GB", "NVIDIA-A100-SXM4-40GB"});
}

struct planning {
  kubeconfig known{.current_context = "lab",
                   .contexts = {{"lab", {"c", "u", "team"}}, {"other", {"c", "u", ""}}}};
  config settings;
  resources wanted;
  int num_nodes = 1;
  std::vector<writable_path> paths;

  result<offer_list> offers() const { return make_offers(known, {"config"}, {wanted, num_nodes, settings}); }
  offer best() const { return offers().value().offers.at(0); }

  void configure(kubernetes_settings layer) {
    settings.kubernetes_layers.push_back({.settings = std::move(layer)});
  }

  result<pod_specs> build() const {
    const gpu_placement gpus{.labels = {{"one", {"a"}}, {"two", {"b"}}}, .runtime_class = "nvidia"};
    return build_pods({"train\xff", {"id"}, {"tok"}, best(), {"n-0", "n-1"}, paths}, "me", gpus);
  }
  json built() const { return json::parse(build().value().pods.at(1)); }
};

TEST_CASE_METHOD(planning, "a pod's shape has defaults") {
  CHECK(best().account == account{"kubernetes", "lab", "team"});
  CHECK(best().instance_type == "2CPU--2GB");
  CHECK(best().patience == 10s);
  wanted.accelerators = {.name = "h100", .count = 1.5};
  CHECK(best().instance_type == "8CPU--32GB--H100:2");
  CHECK_THAT(best().image, Contains("skypilot-gpu:"));
  wanted.cpus = amount{0.5, bound::at_least};
  wanted.memory_gib = amount{3, bound::per_cpu};
  CHECK(best().instance_type == "0.5CPU--1.5GB--H100:2");
  wanted = {.instance_type = "4CPU--16GB--L4:1"};
  CHECK(best().accelerator == "L4");
  CHECK(best().memory_gib == 16);
  num_nodes = 1000;
  CHECK(best().patience == 60s);
}

TEST_CASE_METHOD(planning, "settings and the task choose the image, the namespace and the patience") {
  configure({.namespace_name = "mine", .default_image = "docker:site:1", .provision_timeout = -1s});
  CHECK(best().image == "site:1");
  CHECK(best().account.scope == "mine");
  CHECK(!best().patience);
  wanted.image_ids = {{"", "docker:task:2"}};
  CHECK(best().image == "task:2");
  wanted.image_ids = {{"other", "task:3"}};
  CHECK(offers().error().code == ec::unsupported);
  settings.all_contexts = true;
  CHECK(best().region == "other");
}

TEST_CASE_METHOD(planning, "a named context must exist and be allowed") {
  wanted.place.region = "nowhere";
  CHECK(offers().error().hint == R"(it has "lab", "other")");
  wanted.place.region = "other";
  CHECK(offers().error().code == ec::forbidden);
  settings.allowed_contexts = texts{"gone", "other"};
  CHECK(best().account == account{"kubernetes", "other", "default"});
  CHECK_THAT(offers().value().notices.at(0), Contains("\"gone\""));
}

TEST_CASE_METHOD(planning, "what Kubernetes cannot honour is said before anything is created") {
  const auto refusal = [&](resources asked) {
    wanted = std::move(asked);
    return offers().error().message;
  };
  CHECK_THAT(refusal({.instance_type = "p4d.24xlarge"}), Contains("no instance type"));
  CHECK_THAT(refusal({.instance_type = "2CPU--2GB", .cpus = amount{4}}), Contains("disagrees"));
  CHECK_THAT(refusal({.use_spot = true}), Contains("use_spot"));
  CHECK_THAT(refusal({.place = {.zone = "a"}}), Contains("zones"));
  CHECK_THAT(refusal({.accelerators = accelerator_request{.memory_gib = amount{80}}}), Contains("memory"));
  CHECK_THAT(refusal({.labels = {{"team", "a b"}}}), Contains("label"));
  CHECK_THAT(refusal({.labels = {{"a/b/c", "d"}}}), Contains("label"));
  CHECK_THAT(refusal({.image_ids = {{"", "docker:a b"}}}), Contains("container image"));
  wanted = {.disk_size_gib = 100};
  CHECK_THAT(offers().value().notices.at(0), Contains("disk_size"));
  configure({.pod_configs = {{R"({"spec": {"containers": {"name": "x"}}})"}}});
  CHECK_THAT(refusal({}), Contains("shape of a pod"));
}

TEST_CASE_METHOD(planning, "a plain pod has requests, our marks and no rights") {
  wanted = {.ephemeral_storage_gib = 5, .labels = {{"team", "x"}}};
  auto pod = built();
  CHECK(pod["metadata"] ==
        R"({"name": "n-1", "namespace": "team", "annotations": {"aloft/cluster": "train\uefff"},
    "labels": {"team": "x", "app.kubernetes.io/managed-by": "aloft", "aloft/owner": "me", "aloft/token": "tok"}})"_json);
  auto& container = pod["spec"]["containers"][0];
  CHECK(container["resources"] ==
        R"({"requests": {"cpu": "2000m", "memory": "2000M", "ephemeral-storage": "5Gi"}})"_json);
  CHECK(container["env"] == R"([{"name": "NVIDIA_VISIBLE_DEVICES", "value": "none"},
                                {"name": "ALOFT_NODE", "value": "n-1"}])"_json);
  CHECK(pod["spec"]["automountServiceAccountToken"] == false);
  CHECK(!pod["spec"].contains("initContainers"));
  configure({.remote_identity = "trainer"});
  CHECK(built()["spec"]["serviceAccountName"] == "trainer");
  CHECK(built()["spec"]["automountServiceAccountToken"] == true);
}

TEST_CASE_METHOD(planning, "a user's affinity narrows the choice of GPU nodes, and never widens it") {
  wanted.accelerators = {.name = "H100", .count = 2};
  configure({.pod_configs = {{R"({"spec": {"affinity": {"nodeAffinity": {
    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
      {"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]}}}}})"}}});
  auto spec = built()["spec"];
  CHECK(spec["containers"][0]["resources"]["limits"] == R"({"nvidia.com/gpu": "2"})"_json);
  CHECK(spec["tolerations"] ==
        R"([{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}])"_json);
  CHECK(spec["runtimeClassName"] == "nvidia");
  CHECK(spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            ["nodeSelectorTerms"] == R"([
    {"matchExpressions": [{"key": "zone", "operator": "Exists"}, {"key": "one", "operator": "In", "values": ["a"]}]},
    {"matchExpressions": [{"key": "zone", "operator": "Exists"}, {"key": "two", "operator": "In", "values": ["b"]}]}
  ])"_json);
}

TEST_CASE_METHOD(planning, "pod_config merges by name, and cannot take what aloft depends on") {
  configure(
      {.pod_configs = {{R"({"metadata": {"name": "x", "labels": {"aloft/owner": "you"}}, "spec": {
                "tolerations": [{"key": "a"}], "imagePullSecrets": [{"name": "old"}],
                "volumes": [{"name": "dshm", "emptyDir": {"sizeLimit": "1Gi"}}],
                "containers": [{"command": ["true"], "env": [{"name": "A", "value": "1"}]},
                               {"name": "sidecar", "image": "s"}]}})"},
                       {R"({"spec": {"tolerations": [{"key": "b"}], "imagePullSecrets": [{"name": "new"}],
                "containers": [{"name": "ray-node", "env": [{"name": "A", "value": "2"}]}]}})"}},
       .custom_metadata = {{R"({"annotations": {"note": "kept"}})"}}});
  auto pod = built();
  CHECK(pod["metadata"]["name"] == "n-1");
  CHECK(pod["metadata"]["labels"]["aloft/owner"] == "me");
  CHECK(pod["metadata"]["annotations"]["note"] == "kept");
  CHECK(pod["spec"]["tolerations"] == R"([{"key": "a"}, {"key": "b"}])"_json);
  CHECK(pod["spec"]["imagePullSecrets"] == R"([{"name": "new"}])"_json);
  CHECK(pod["spec"]["volumes"][0]["emptyDir"] == R"({"medium": "Memory", "sizeLimit": "1Gi"})"_json);
  CHECK(pod["spec"]["containers"][0]["env"][1] == R"({"name": "A", "value": "2"})"_json);
  CHECK(pod["spec"]["containers"][0]["command"][0] == "sh");
  CHECK(pod["spec"]["containers"][1] == R"({"name": "sidecar", "image": "s"})"_json);
  CHECK(offers().value().notices.size() == 3);
}

TEST_CASE_METHOD(planning, "absolute targets get copies of their own, unless a volume is there") {
  configure({.pod_configs = {{R"({"spec": {"containers": [{"securityContext": {"runAsUser": 7},
                                  "volumeMounts": [{"name": "claim", "mountPath": "/mnt/"}]}]}})"}}});
  paths = {{"/data/inner"}, {"/mnt/x"}, {"/etc/$(HOME) 'a", false}, {"/data/"}, {"/data2"}};
  auto spec = built()["spec"];
  const auto& mounts = spec["containers"][0]["volumeMounts"];
  CHECK(json(mounts.begin() + 3, mounts.end()) == R"json([
    {"name": "aloft-paths", "mountPath": "/data", "subPath": "0"},
    {"name": "aloft-paths", "mountPath": "/data2", "subPath": "1"},
    {"name": "aloft-paths", "mountPath": "/etc/$(HOME) 'a", "subPath": "2"}])json"_json);
  const auto command = spec["initContainers"][0]["command"].get<texts>();
  CHECK(texts(command.begin() + 4, command.end()) ==
        texts{"d", "/data", "d", "/data2", "f", "/etc/$$(HOME) 'a"});
  CHECK(spec["initContainers"][0]["securityContext"]["runAsUser"] == 7);
  for (const auto* bad : {"/", "/a/../b", "/\xff"}) {
    paths = {{bad}};
    CHECK(build().error().code == ec::invalid);
  }
}

pod_verdict judge_status(const std::string& status, const std::string& metadata = "{}") {
  return judge(from_json<pod>(R"({"metadata":)" + metadata + R"(,"status":{)" + status + "}}").value());
}

std::string main_is(const std::string& state) {
  return R"("containerStatuses":[{"name":"ray-node","state":)" + state + "}]";
}

TEST_CASE("a pod's status gives a state, with the cluster's own reason") {
  using enum instance_state;
  const auto running_main = main_is(R"({"running":{"startedAt":"2026-01-01T00:00:00Z"}})");
  const std::string disrupted =
      R"("conditions":[{"type":"DisruptionTarget","status":"True","reason":"Preempted","message":"by x"}],)";
  const auto check = [](const pod_verdict& verdict, instance_state state, const std::string& reason) {
    CHECK(verdict.instance.reason == reason);
    CHECK(verdict.instance.state == state);
  };
  check(judge_status(R"("phase":"Pending")"), starting, "");
  check(judge_status(R"("conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable",
                         "message":"0/1 nodes: 1 Insufficient cpu."}])"),
        queued, "0/1 nodes: 1 Insufficient cpu.");
  check(judge_status(main_is(R"({"waiting":{"reason":"ContainerCreating"}})")), starting, "");
  check(judge_status(running_main), starting, "");
  check(judge_status(disrupted + R"("podIP":"10.0.0.1",)" + running_main), running, "");
  check(judge_status(main_is(R"({"waiting":{"reason":"ErrImagePull","message":"not\nfound"}})")), broken,
        "ErrImagePull: not\\x0afound");
  check(judge_status(main_is(R"({"waiting":{"reason":"ErrImagePull","message":"pull QPS exceeded"}})")),
        starting, "ErrImagePull: pull QPS exceeded");
  check(judge_status(R"("podIP":"10.0.0.1","initContainerStatuses":[{"name":"sidecar",
                         "state":{"waiting":{"reason":"RunContainerError"}}}],)" +
                     running_main),
        running, "");
  check(judge_status(main_is(R"({"terminated":{"reason":"OOMKilled","exitCode":137}})")), broken,
        "the container ended with exit code 137: OOMKilled");
  check(judge_status(R"("phase":"Failed","reason":"Evicted","message":"low on disk")"), broken,
        "Evicted: low on disk");
  check(judge_status(R"("phase":"Failed","initContainerStatuses":[{"name":"fetch",
                         "state":{"terminated":{"reason":"Error","message":"no\n","exitCode":3}}}])"),
        broken, "the init container \"fetch\" ended with exit code 3: Error: no");
  const std::string deleted = R"({"deletionTimestamp":"2026-01-01T00:00:00Z"})";
  check(judge_status(running_main, deleted), broken, "the pod was deleted");
  check(judge_status(main_is(R"({"terminated":{"reason":"OOMKilled"}})"), deleted), broken,
        "the pod was deleted");
  check(judge_status(disrupted + running_main, deleted), broken, "Preempted: by x");
}

} // namespace
} // namespace aloft::kubernetes
