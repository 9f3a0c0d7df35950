// GKE's rows follow the test pods of GoogleCloudPlatform/container-engine-accelerators. The variables, and
// the other vendors' rows, are those that SkyPilot sets, so that a task runs as it did there.
#include "provision/kubernetes/fast_network.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/base/text.hpp"
#include "core/cluster/accelerators.hpp"
#include "provision/kubernetes/pod_json.hpp"

namespace aloft::kubernetes {
namespace {

using enum fabric_kind;

constexpr auto instance_type_label = "node.kubernetes.io/instance-type";
constexpr auto efa_resource = "vpc.amazonaws.com/efa";
constexpr auto together_resource = "nvidia.com/rdma_ib";
/// Far more than any node has, and too few to overflow.
constexpr std::int64_t most_devices = 1 << 20;
constexpr auto host_drivers = "/home/kubernetes/bin/nvidia";
constexpr auto driver_libraries = "/usr/local/nvidia/lib64";

std::optional<std::string> label_under(const node_summary& node, const std::string& prefix) {
  const auto found = node.labels.lower_bound(prefix);
  return found != node.labels.end() && found->first.starts_with(prefix) ? std::optional{found->first}
                                                                        : std::nullopt;
}

std::int64_t allocatable(const node_summary& node, const std::string& resource) {
  const auto found = node.allocatable.find(resource);
  return found == node.allocatable.end() ? 0 : found->second;
}

bool is_on_aws(const node_summary& node) {
  return label_under(node, "k8s.io/cloud-provider-aws") || label_under(node, "topology.k8s.aws") ||
         label_under(node, "topology.ebs.csi.aws.com");
}

fabric coreweave_fabric() {
  return {coreweave, {}, "rdma/ib", 1};
}

/// `resource` is empty for a pod with no accelerators.
std::optional<fabric> fabric_on(const node_summary& node, const std::string& resource, std::int64_t amount) {
  const auto shared = [&](fabric_kind kind, const char* devices) -> fabric {
    const auto all = std::min(allocatable(node, devices), most_devices);
    if (all == 0)
      return {kind};
    const auto share = all * amount / std::max<std::int64_t>(allocatable(node, resource), 1);
    return {kind, {}, devices, std::max<std::int64_t>(share, 1)};
  };
  if (label_under(node, "nebius.com/"))
    return fabric{nebius};
  if (label_under(node, "ib.coreweave.cloud/"))
    return coreweave_fabric();
  if (label_under(node, "node-role.together.ai/"))
    return shared(together, together_resource);
  if (const auto key = label_under(node, "oci.oraclecloud.com/rdma."))
    return fabric{oci, {{*key, "Exists"}}};
  // Every node of EKS has these labels, but only some have the devices.
  if (is_on_aws(node) && allocatable(node, efa_resource) > 0)
    return shared(aws_efa, efa_resource);
  const auto gke_machines = std::to_array<fabric>({
      {gke_tcpx, {{instance_type_label, "In", {"a3-highgpu-8g", "a3-edgegpu-8g"}}}},
      {gke_tcpxo, {label_is(instance_type_label, "a3-megagpu-8g")}},
      {gke_rdma_a3, {label_is(instance_type_label, "a3-ultragpu-8g")}},
      {gke_rdma_a4, {label_is("cloud.google.com/machine-family", "a4")}},
  });
  for (const auto& machine : gke_machines)
    if (matches(node, machine.nodes))
      return machine;
  return std::nullopt;
}

/// `NAME=value`, between spaces.
std::string_view variables_of(fabric_kind kind) {
  switch (kind) {
    case nebius:
    case together:
      return "NCCL_IB_HCA=mlx5 "
             "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1,mlx5_4:1,mlx5_5:1,mlx5_6:1,mlx5_7:1";
    case coreweave:
      return "NCCL_SOCKET_IFNAME=eth0 NCCL_IB_HCA=ibp UCX_TLS=tcp UCX_NET_DEVICES=eth0";
    case oci:
      return "NCCL_SOCKET_IFNAME=eth0 NCCL_IB_HCA=mlx5 NCCL_IB_GID_INDEX=3 NCCL_IB_TC=41 UCX_TLS=tcp "
             "UCX_NET_DEVICES=eth0";
    case aws_efa:
      return "FI_PROVIDER=efa";
    case gke_tcpx:
      return "LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/tcpx/lib64 NCCL_SOCKET_IFNAME=eth0 "
             "NCCL_GPUDIRECTTCPX_CTRL_DEV=eth0 NCCL_GPUDIRECTTCPX_SOCKET_IFNAME=eth1,eth2,eth3,eth4 "
             "NCCL_GPUDIRECTTCPX_TX_BINDINGS="
             "eth1:8-21,112-125;eth2:8-21,112-125;eth3:60-73,164-177;eth4:60-73,164-177 "
             "NCCL_GPUDIRECTTCPX_RX_BINDINGS="
             "eth1:22-35,126-139;eth2:22-35,126-139;eth3:74-87,178-191;eth4:74-87,178-191 "
             "NCCL_GPUDIRECTTCPX_PROGRAM_FLOW_STEERING_WAIT_MICROS=500000 NCCL_GPUDIRECTTCPX_FORCE_ACK=0 "
             "NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX=/run/tcpx NCCL_ALGO=Ring NCCL_PROTO=Simple "
             "NCCL_CROSS_NIC=0 "
             "NCCL_NET_GDR_LEVEL=PIX NCCL_P2P_PXN_LEVEL=0 NCCL_NSOCKS_PERTHREAD=4 NCCL_SOCKET_NTHREADS=1 "
             "NCCL_MIN_NCHANNELS=8 NCCL_MAX_NCHANNELS=8 NCCL_BUFFSIZE=4194304 NCCL_DYNAMIC_CHUNK_SIZE=524288 "
             "NCCL_P2P_NET_CHUNKSIZE=524288 NCCL_P2P_PCI_CHUNKSIZE=524288 NCCL_P2P_NVL_CHUNKSIZE=1048576";
    case gke_tcpxo:
      return "LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NCCL_SOCKET_IFNAME=eth0 NCCL_FASTRAK_CTRL_DEV=eth0 "
             "NCCL_FASTRAK_IFNAME=eth1,eth2,eth3,eth4,eth5,eth6,eth7,eth8 "
             "NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY=/dev/aperture_devices NCCL_ALGO=Ring,Tree "
             "NCCL_PROTO=Simple,LL128 NCCL_CROSS_NIC=0 NCCL_MIN_NCHANNELS=4 "
             "NCCL_TUNER_PLUGIN=libnccl-tuner.so "
             "NCCL_TUNER_CONFIG_PATH=/usr/local/nvidia/lib64/a3plus_tuner_config.textproto";
    case gke_rdma_a3:
    case gke_rdma_a4:
      break;
  }
  return "LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NCCL_NET=gIB NCCL_CROSS_NIC=0 NCCL_NET_GDR_LEVEL=PIX "
         "NCCL_P2P_NET_CHUNKSIZE=131072 NCCL_NVLS_CHUNKSIZE=524288 NCCL_IB_ADAPTIVE_ROUTING=1 "
         "NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_TC=52 NCCL_IB_FIFO_TC=84";
}

json& task_container(json& pod) {
  return pod["spec"]["containers"][0];
}

void mount_from_host(json& pod, json& container, const char* volume, const std::string& source,
                     const std::string& target, bool read_only) {
  merge(pod["spec"]["volumes"], list_of(object({{"name", volume}, {"hostPath", object({{"path", source}})}})),
        "volumes");
  container["volumeMounts"].push_back(mount(volume, target));
  container["volumeMounts"].back()["readOnly"] = read_only;
}

/// The networks bear the names of Google's guides.
void add_interfaces(json& pod, int first_interface, std::string_view network, int first_network, int count) {
  auto interfaces = list_of(object({{"interfaceName", "eth0"}, {"network", "default"}}));
  for (int i = 0; i < count; ++i)
    interfaces.push_back(object({{"interfaceName", fmt::format("eth{}", first_interface + i)},
                                 {"network", fmt::format("{}{}", network, first_network + i)}}));
  auto& annotations = pod["metadata"]["annotations"];
  annotations["networking.gke.io/default-interface"] = "eth0";
  annotations["networking.gke.io/interfaces"] = interfaces.dump();
}

/// Adds the sidecar that moves received data into the GPUs' memory.
void add_receiver(json& pod, json sidecar, std::vector<std::string> devices) {
  devices.insert(devices.end(), {"nvidiactl", "nvidia-uvm"});
  for (int gpu = 0; gpu < 8; ++gpu)
    devices.push_back(fmt::format("nvidia{}", gpu));
  std::string injected;
  for (const auto& device : devices)
    injected += fmt::format("- path: /dev/{}\n", device);
  pod["metadata"]["annotations"]["devices.gke.io/container." + sidecar["name"].get<std::string>()] = injected;

  sidecar["env"] = list_of(variable("LD_LIBRARY_PATH", driver_libraries));
  sidecar["securityContext"]["capabilities"]["add"].push_back("NET_ADMIN");
  for (auto* container : {&task_container(pod), &sidecar})
    mount_from_host(pod, *container, "libraries", fmt::format("{}/lib64", host_drivers), driver_libraries,
                    true);
  mount_from_host(pod, sidecar, "sys", "/sys", "/hostsysfs", false);
  mount_from_host(pod, sidecar, "proc-sys", "/proc/sys", "/hostprocsysfs", false);
  pod["spec"]["containers"].push_back(std::move(sidecar));
}

void attach_tcpx(json& pod) {
  add_interfaces(pod, 1, "vpc", 1, 4);
  // Google's pods have the socket at /tmp, which would hide the image's own.
  const auto socket = mount("tcpx-socket", "/run/tcpx");
  pod["spec"]["volumes"].push_back(empty_directory("tcpx-socket"));
  task_container(pod)["volumeMounts"].push_back(socket);
  add_receiver(pod,
               object({{"name", "tcpx-daemon"},
                       {"image", "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/tcpgpudmarxd-dev:v2.0.12"},
                       {"command", json::array({"/tcpgpudmarxd/build/app/tcpgpudmarxd", "--gpu_nic_preset",
                                                "a3vm", "--gpu_shmem_type", "fd", "--uds_path", "/run/tcpx",
                                                "--setup_param", R"(\"--verbose 128 2 0 \")"})},
                       {"volumeMounts", list_of(socket)}}),
               {});
}

void attach_tcpxo(json& pod) {
  add_interfaces(pod, 1, "vpc", 1, 8);
  mount_from_host(pod, task_container(pod), "aperture-devices", "/dev/aperture_devices",
                  "/dev/aperture_devices", false);
  auto sidecar = object(
      {{"name", "tcpxo-daemon"},
       {"image", "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.17"},
       {"command",
        shell_command("chmod 755 /fts/entrypoint_rxdm_container.sh && exec /fts/entrypoint_rxdm_container.sh "
                      "--num_hops=2 --num_nics=8 --uid= --alsologtostderr")}});
  sidecar["securityContext"]["capabilities"]["add"].push_back("NET_BIND_SERVICE");
  add_receiver(pod, std::move(sidecar), {"dmabuf_import_helper"});
}

void attach_rdma(json& pod, std::string_view machine) {
  add_interfaces(pod, 2, "rdma-", 0, 8);
  auto& container = task_container(pod);
  mount_from_host(pod, container, "library-dir-host", host_drivers, "/usr/local/nvidia", true);
  mount_from_host(pod, container, "gib", "/home/kubernetes/bin/gib", "/usr/local/gib", true);
  container["env"].push_back(variable("NCCL_TUNER_CONFIG_PATH",
                                      fmt::format("/usr/local/gib/configs/tuner_config_{}.txtpb", machine)));
}

} // namespace

std::optional<fabric> fabric_of(const std::vector<const node_summary*>& nodes, const std::string& resource,
                                std::int64_t amount) {
  for (const auto* node : nodes)
    if (allocatable(*node, resource) >= amount)
      if (auto found = fabric_on(*node, resource, amount))
        return found;
  return std::nullopt;
}

std::optional<fabric> fabric_to_expect(autoscaler_kind autoscaler, std::string_view model,
                                       const std::vector<const node_summary*>& nodes) {
  if (autoscaler == autoscaler_kind::nebius)
    return fabric{nebius};
  if (autoscaler == autoscaler_kind::coreweave)
    return coreweave_fabric();
  if (autoscaler == autoscaler_kind::gke) {
    static const std::map<std::string, fabric_kind> by_model{
        {"H100", gke_tcpx}, {"H100-MEGA", gke_tcpxo}, {"H200", gke_rdma_a3}, {"B200", gke_rdma_a4}};
    const auto found = by_model.find(accelerator_model(model));
    return found == by_model.end() ? std::nullopt : std::optional{fabric{found->second}};
  }
  if (std::ranges::any_of(nodes, [](const auto* node) { return is_on_aws(*node); }))
    return fabric{aws_efa, {}, efa_resource, 1};
  return std::nullopt;
}

void attach_fabric(json& pod, const fabric& network) {
  auto& container = task_container(pod);
  // RDMA pins the memory that it sends from.
  container["securityContext"]["capabilities"]["add"].push_back("IPC_LOCK");
  for (const auto assignment : split(variables_of(network.kind), ' ')) {
    const auto parts = split(assignment, '=');
    container["env"].push_back(variable(std::string{parts.at(0)}, std::string{parts.at(1)}));
  }
  if (network.devices > 0)
    request_devices(container, network.resource, network.devices);
  if (network.kind == gke_tcpx)
    attach_tcpx(pod);
  else if (network.kind == gke_tcpxo)
    attach_tcpxo(pod);
  else if (network.kind == gke_rdma_a3 || network.kind == gke_rdma_a4)
    attach_rdma(pod, network.kind == gke_rdma_a3 ? "a3u" : "a4");
}

} // namespace aloft::kubernetes
