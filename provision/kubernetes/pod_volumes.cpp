#include "provision/kubernetes/pod_volumes.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/base/text.hpp"
#include "provision/kubernetes/pod_spec.hpp"
#include "provision/kubernetes/shared_metadata.hpp"

namespace aloft::kubernetes {
namespace {

using nlohmann::json;

constexpr auto opener = "aloft-volumes";
/// The group that SkyPilot gives volumes, for a pod that names none of its own.
constexpr int usual_group = 1000;

/// Lets everyone write to each volume that is still empty, and so changes no data's rights. The kubelet
/// then gives a new sub_path the same mode. A file server that does not trust root is no reason to fail.
constexpr auto opening_script = R"(for volume in /.aloft-volumes/*; do
  for entry in "$volume"/* "$volume"/.[!.]* "$volume"/..?*; do
    [ "$entry" != "$volume/lost+found" ] && { [ -e "$entry" ] || [ -L "$entry" ]; } && continue 2
  done
  [ -r "$volume" ] && chmod a+rwx "$volume"
done
exit 0)";

/// Null if there is none.
json value_at(const json& from, const std::string& path) {
  const json::json_pointer pointer{path};
  return from.contains(pointer) ? from[pointer] : json{};
}

result<void> check_target(const volume_use& use, const json& mounts) {
  const auto is_there = [&](const json& mount) {
    const auto path = value_at(mount, "/mountPath");
    return path == use.target || path == use.target + "/";
  };
  if (use.target.starts_with(std::string{agent_root} + "/") ||
      std::any_of(mounts.begin(), mounts.end(), is_there))
    return fail(
        ec::invalid,
        fmt::format("cannot mount a volume at {}: the pod has another mount there", quote(use.target)),
        "choose another path, or remove that mount from pod_config");
  return {};
}

json opening_container(const json& main, const std::vector<std::string>& volumes) {
  json made{{"name", opener}, {"command", json::array({"sh", "-c", opening_script})}};
  made["env"].push_back({{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "none"}});
  for (const auto* key : {"image", "imagePullPolicy"})
    if (main.contains(key))
      made[key] = main[key];
  // A new volume is root's own, so changing its mode takes no capability.
  made["securityContext"] = {{"runAsUser", 0}, {"allowPrivilegeEscalation", false}};
  made["securityContext"]["capabilities"]["drop"].push_back("ALL");
  // A quota wants these of every container. A pod needs the larger of the two containers', not the sum.
  for (const auto* kind : {"requests", "limits"})
    for (const auto* resource : {"cpu", "memory", "ephemeral-storage"})
      if (auto amount = value_at(main, fmt::format("/resources/{}/{}", kind, resource)); !amount.is_null())
        made["resources"][kind][resource] = std::move(amount);
  for (const auto& name : volumes)
    made["volumeMounts"].push_back({{"name", name}, {"mountPath", "/.aloft-volumes/" + name}});
  return made;
}

/// fsGroup alone would not do: host paths and most file servers ignore it, and elsewhere it changes the
/// group of every file on a volume. It is therefore left to pods in which nothing may run as root.
void make_writable(json& spec, const std::vector<std::string>& volumes) {
  const bool forbids_root = value_at(spec, "/securityContext/runAsNonRoot") == true ||
                            value_at(spec, "/containers/0/securityContext/runAsNonRoot") == true;
  if (!forbids_root) {
    auto container = opening_container(spec["containers"][0], volumes);
    spec["initContainers"].push_back(std::move(container));
    return;
  }
  const auto group = value_at(spec, "/securityContext/runAsGroup");
  auto& security = spec["securityContext"];
  if (security.contains("fsGroup"))
    return;
  security["fsGroup"] = group.is_null() ? json(usual_group) : group;
  security.emplace("fsGroupChangePolicy", "OnRootMismatch");
}

} // namespace

std::string ephemeral_claim(size_t position) {
  return fmt::format("volume-{}", position);
}

result<void> mount_volumes(json& spec, const create_request& request) {
  // A pod that names one claim as two volumes never starts.
  std::map<std::string, std::string> volume_of_claim;
  std::vector<std::string> written;
  for (size_t i = 0; i < request.volumes.size(); ++i) {
    const auto& use = request.volumes[i];
    auto& mounts = spec["containers"][0]["volumeMounts"];
    ALOFT_TRY(check_target(use, mounts));
    const auto claim = use.is_ephemeral() ? shared_name(request, ephemeral_claim(i)) : use.id;
    const auto& name = volume_of_claim.try_emplace(claim, fmt::format("aloft-volume-{}", i)).first->second;
    json mount{{"name", name}, {"mountPath", use.target}};
    if (!use.sub_path.empty())
      mount["subPath"] = use.sub_path;
    if (use.access == volume_access::read_only_many)
      mount["readOnly"] = true;
    else if (std::ranges::find(written, name) == written.end())
      written.push_back(name);
    mounts.push_back(std::move(mount));
  }
  for (const auto& [claim, name] : volume_of_claim) {
    json volume{{"name", name}};
    volume["persistentVolumeClaim"] = {{"claimName", claim},
                                       {"readOnly", std::ranges::find(written, name) == written.end()}};
    spec["volumes"].push_back(std::move(volume));
  }
  if (!written.empty())
    make_writable(spec, written);
  return {};
}

} // namespace aloft::kubernetes
