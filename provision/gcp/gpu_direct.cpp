#include "provision/gcp/gpu_direct.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::gcp {
namespace {

constexpr int gpus_per_machine = 8;

/// The system mounts /var without the right to execute, and drops all incoming TCP but SSH.
constexpr std::string_view boot_script = R"sh(
set -e
allow_programs() { mount --bind "$1" "$1" && mount -o remount,exec "$1"; }
cos-extensions install gpu -- --version=latest
allow_programs /var/lib/nvidia
/var/lib/nvidia/bin/nvidia-smi >/dev/null || true
docker run --rm --volume /var/lib:/var/lib "$plugin" install --install-nccl
allow_programs /var/lib/tcpx
iptables -I INPUT -p tcp -j ACCEPT
docker rm --force tcpx-receiver >/dev/null 2>&1 || true
docker run --detach --name tcpx-receiver --privileged --network host \
  --volume /var/lib/nvidia/lib64:/usr/local/nvidia/lib64 --volume /run/tcpx:/run/tcpx \
  --env LD_LIBRARY_PATH=/usr/local/nvidia/lib64 --entrypoint /tcpgpudmarxd/build/app/tcpgpudmarxd \
  us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/tcpgpudmarxd \
  --gpu_nic_preset a3vm --gpu_shmem_type fd --uds_path /run/tcpx --setup_param '--verbose 128 2 0'
)sh";

constexpr std::string_view volumes[] = {"/run/tcpx:/run/tcpx", "/var/lib/nvidia/bin:/usr/local/nvidia/bin",
                                        "/var/lib/nvidia/lib64:/usr/local/nvidia/lib64",
                                        "/var/lib/tcpx/lib64:/usr/local/tcpx/lib64"};

constexpr std::string_view variables[] = {"LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/tcpx/lib64",
                                          "NCCL_SOCKET_IFNAME=eth0",
                                          "NCCL_GPUDIRECTTCPX_CTRL_DEV=eth0",
                                          "NCCL_GPUDIRECTTCPX_SOCKET_IFNAME=eth1,eth2,eth3,eth4",
                                          "NCCL_GPUDIRECTTCPX_PROGRAM_FLOW_STEERING_WAIT_MICROS=50000",
                                          "NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX=/run/tcpx",
                                          "NCCL_GPUDIRECTTCPX_FORCE_ACK=0"};

/// Keeps each interface's threads on cores of its own socket.
std::string bindings(std::string_view direction, std::string_view first_socket,
                     std::string_view second_socket) {
  return fmt::format("--env=NCCL_GPUDIRECTTCPX_{0}_BINDINGS=eth1:{1};eth2:{1};eth3:{2};eth4:{2}", direction,
                     first_socket, second_socket);
}

} // namespace

result<void> check_gpu_direct(const resources& wanted) {
  const auto& type = wanted.instance_type;
  const auto& chips = wanted.accelerators;
  if (type ? equals_ignoring_case(*type, "a3-highgpu-8g")
           : chips && equals_ignoring_case(chips->name, "H100") && chips->count == gpus_per_machine)
    return {};
  const auto asked = type ? *type : chips ? to_string(*chips) : "no GPU";
  return fail(ec::unsupported,
              "GPU Direct on GCP needs a3-highgpu-8g, and the task asks for " + printable(asked),
              "ask for H100:8, or remove network_tier: best and gcp.enable_gpu_direct");
}

std::string gpu_direct_boot_script() {
  return fmt::format("plugin={}{}", gpu_direct_plugin_image, boot_script);
}

std::vector<std::string> gpu_direct_run_options() {
  std::vector<std::string> options{"--cap-add=IPC_LOCK",      "--userns=host",
                                   "--ulimit=memlock=-1",     "--ulimit=stack=67108864",
                                   "--device=/dev/nvidiactl", "--device=/dev/nvidia-uvm"};
  for (int gpu = 0; gpu < gpus_per_machine; ++gpu)
    options.push_back(fmt::format("--device=/dev/nvidia{}", gpu));
  for (const auto volume : volumes)
    options.push_back(fmt::format("--volume={}", volume));
  for (const auto variable : variables)
    options.push_back(fmt::format("--env={}", variable));
  options.push_back(bindings("TX", "8-21,112-125", "60-73,164-177"));
  options.push_back(bindings("RX", "22-35,126-139", "74-87,178-191"));
  return options;
}

} // namespace aloft::gcp
