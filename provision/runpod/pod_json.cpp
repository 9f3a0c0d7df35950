#include "provision/runpod/pod_json.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/api/endpoints.hpp"
#include "core/base/text.hpp"
#include "provision/runpod/names.hpp"
#include "provision/runpod/start_command.hpp"

namespace aloft::runpod {
namespace {

constexpr auto usual_image = "runpod/base:1.0.2-ubuntu2204";
constexpr int usual_disk_gb = 100;
/// RunPod limits the disk of a CPU pod by its CPUs, and the smallest takes this.
constexpr int usual_cpu_disk_gb = 20;
constexpr int least_lasting_disk_gb = 10;
constexpr int ssh_port = 22;

std::vector<std::string> ports_of(const offer& machine) {
  std::vector names{fmt::format("{}/tcp", ssh_port)};
  for (const int port : api::each_port(machine.ports))
    if (port != ssh_port)
      names.push_back(fmt::format("{}/tcp", port));
  return names;
}

/// No pod runs cloud-init, but the key in a cloud-config is the one that has been pinned.
result<std::string> host_key_in(std::string_view cloud_config) {
  ALOFT_LET(settings, json_value::parse(cloud_config.substr(cloud_config.find('\n') + 1)));
  return settings.at("ssh_keys.ed25519_private").text();
}

result<json_value> network_mount(const std::vector<volume_use>& uses) {
  const auto& use = uses.front();
  for (const auto& [is_asked, what, remedy] :
       {std::tuple{uses.size() > 1, "more than one volume", "mount one, and keep folders on it"},
        {use.is_ephemeral(), "an ephemeral volume", "raise disk_size, or name a volume"},
        {!use.sub_path.empty(), "a part of a volume", "remove sub_path"},
        {use.access == volume_access::read_only_many, "a volume read-only", "remove `mode: ro`"}})
    if (is_asked)
      return fail({ec::unsupported, fmt::format("RunPod cannot mount {}", what), remedy, reach::account});
  return json_value::object({{"volumeId", use.id}, {"path", use.target}});
}

} // namespace

result<json_value> describe_pod(const json_driver::launch& node) {
  const auto& machine = node.offer;
  const bool has_gpus = !is_cpu_type(machine.instance_type);
  const int disk_gb = node.terms.disk_size_gib.value_or(has_gpus ? usual_disk_gb : usual_cpu_disk_gb);
  const auto image = node.terms.image_or(usual_image);
  ALOFT_LET(host_key, host_key_in(node.cloud_config));
  auto pod = json_value::object(
      {{"name", node.label},
       {"cloud", machine.instance_type.ends_with("_COMMUNITY") ? "COMMUNITY" : "SECURE"},
       {"image", image},
       {"args", start_command(image)},
       {"env", start_environment(node.public_key, host_key).set(cluster_variable, node.request.cluster_name)},
       {"startSsh", true},
       {"ports", ports_of(machine)},
       {"disk", disk_gb}});

  if (!has_gpus)
    pod.set("cpu", json_value::object({{"id", split(machine.instance_type, '-').front()},
                                       {"vcpuCount", static_cast<int>(machine.cpus)}}));
  else if (const auto id = gpu_id_of(machine.accelerator))
    pod.set("gpu", json_value::object({{"id", *id}, {"count", machine.accelerator_count}}));
  else
    return fail(ec::unsupported, "aloft does not know what RunPod calls " + quote(machine.accelerator),
                "choose another model");

  if (!node.request.volumes.empty()) {
    ALOFT_LET(mount, network_mount(node.request.volumes));
    pod.set("mounts", json_value::object({{"network", json_value::list({mount})}}));
  } else if (machine.can_stop) {
    const auto disk =
        json_value::object({{"size", std::max(disk_gb, least_lasting_disk_gb)}, {"path", lasting_disk_path}});
    pod.set("mounts", json_value::object({{"persistent", disk}}));
  }
  return pod;
}

json_driver::machine read_pod(const json_value& pod) {
  // `ssh.proxy` carries only an interactive shell.
  const auto& direct = pod.at("ssh.direct");
  return {.id = pod["id"].text(),
          .label = pod["name"].text(),
          .status = pod["status"].text(),
          .address = direct["host"].text(),
          .ssh_port = direct["port"].integer().value_or(0),
          .outer_ports = json_driver::outer_ports_in(pod.at("runtime.ports"), "private", "public")};
}

json_driver::listing paged(std::string path, std::string items) {
  const auto next = [](const json_driver::page& last) {
    const auto& more = last.reply["pagination"];
    return more["hasNextPage"].is_false() ? "" : json_driver::next_cursor("cursor", more["nextCursor"]);
  };
  return {.first = {.path = std::move(path)},
          .items = std::move(items),
          .next = next,
          .more = "pagination.hasNextPage"};
}

} // namespace aloft::runpod
