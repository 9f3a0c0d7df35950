#include "provision/kubernetes/pod_volumes.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/base/add_once.hpp"
#include "core/base/text.hpp"
#include "provision/kubernetes/pod_json.hpp"
#include "provision/kubernetes/pod_spec.hpp"
#include "provision/kubernetes/shared_metadata.hpp"

namespace aloft::kubernetes {
namespace {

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

result<void> check_target(const volume_use& use, const json& mounts) {
  const auto is_there = [&](const json& other) {
    const auto& path = member(other, "mountPath");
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
  auto made = preparing_container(opener, main, shell_command(opening_script));
  // A new volume is root's own, so changing its mode takes no capability.
  made["securityContext"] = {{"runAsUser", 0}, {"allowPrivilegeEscalation", false}};
  made["securityContext"]["capabilities"]["drop"].push_back("ALL");
  for (const auto& name : volumes)
    made["volumeMounts"].push_back(mount(name.c_str(), "/.aloft-volumes/" + name));
  return made;
}

/// fsGroup alone would not do: host paths and most file servers ignore it, and elsewhere it changes the
/// group of every file on a volume. It is therefore left to pods in which nothing may run as root.
void open_volumes(json& spec, const std::vector<std::string>& volumes) {
  const auto forbids_root = [](const json& part) {
    return member(member(part, "securityContext"), "runAsNonRoot") == true;
  };
  if (!forbids_root(spec) && !forbids_root(spec["containers"][0])) {
    auto container = opening_container(spec["containers"][0], volumes);
    spec["initContainers"].push_back(std::move(container));
    return;
  }
  auto& security = spec["securityContext"];
  const auto group = member(security, "runAsGroup");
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
    auto added = mount(name.c_str(), use.target);
    if (!use.sub_path.empty())
      added["subPath"] = use.sub_path;
    if (use.access == volume_access::read_only_many)
      added["readOnly"] = true;
    else
      add_once(written, name);
    mounts.push_back(std::move(added));
  }
  for (const auto& [claim, name] : volume_of_claim) {
    json volume{{"name", name}};
    volume["persistentVolumeClaim"] = {{"claimName", claim},
                                       {"readOnly", std::ranges::find(written, name) == written.end()}};
    spec["volumes"].push_back(std::move(volume));
  }
  if (!written.empty())
    open_volumes(spec, written);
  return {};
}

} // namespace aloft::kubernetes
