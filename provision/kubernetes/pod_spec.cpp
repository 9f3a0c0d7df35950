#include "provision/kubernetes/pod_spec.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/base/text.hpp"
#include "provision/kubernetes/pod_volumes.hpp"
#include "provision/kubernetes/shared_metadata.hpp"

namespace aloft::kubernetes {
namespace {

using nlohmann::json;

constexpr auto agent_volume = "aloft";
constexpr auto paths_volume = "aloft-paths";

/// Process 1. `wait` reaps orphans as well as the sleep, and lets the trap run at once. A sleep that cannot
/// run ends the pod, since it would make a busy loop.
constexpr auto main_script =
    R"(trap 'kill $! 2>/dev/null; [ -x /.aloft/agent ] && exec /.aloft/agent drain /.aloft 25; exit 0' TERM
while :; do sleep 2147483647 & wait $! || [ $? -gt 128 ] || exit 1; done)";

/// Takes pairs of `d` or `f` and a path, and makes the pod's user a copy of each, numbered from 0. What that
/// user cannot read was of no use to it, so a partial copy is no error.
constexpr auto prepare_script = R"sh(cd /.aloft-paths || exit 1
refuse() { printf 'cannot copy files to %s: %s\n' "$1" "$2" >&2; exit 1; }
n=0
while [ $# -gt 0 ]; do
  if [ "$1" = d ]; then
    [ -e "$2" ] && [ ! -d "$2" ] && refuse "$2" 'the image has a file there'
    mkdir -p $n || exit 1
    [ -d "$2" ] && cp -a "$2/." $n
  else
    [ -d "$2" ] && refuse "$2" 'the image has a directory there'
    [ -f "$2" ] && cp -p "$2" $n
    [ -e $n ] || : >$n
  fi
  chmod -R u+w $n || exit 1
  n=$((n + 1))
  shift 2
done)sh";

/// Builds an object without the guesses that braces make json take.
json object(std::initializer_list<std::pair<const char*, json>> members) {
  json made = json::object();
  for (const auto& [key, value] : members)
    made[key] = value;
  return made;
}

json list_of(json item) {
  json made = json::array();
  made.push_back(std::move(item));
  return made;
}

json member(const json& from, const std::string& key) {
  return from.contains(key) ? from[key] : json{};
}

/// The kubelet expands `$(NAME)` in a command, and reads `$$` as `$`.
std::string literal(std::string_view argument) {
  std::string out;
  for (const char c : argument)
    out.append(c == '$' ? 2 : 1, c);
  return out;
}

json shell_command(std::string_view script) {
  return json::array({"sh", "-c", literal(script), "aloft"});
}

/// The field by which the items of a list are matched; other lists are appended to.
const char* merge_key(const std::string& list) {
  static const std::map<std::string, const char*> keys{{"containers", "name"},
                                                       {"initContainers", "name"},
                                                       {"ephemeralContainers", "name"},
                                                       {"env", "name"},
                                                       {"volumes", "name"},
                                                       {"resourceClaims", "name"},
                                                       {"claims", "name"},
                                                       {"imagePullSecrets", "name"},
                                                       {"volumeMounts", "mountPath"},
                                                       {"volumeDevices", "devicePath"},
                                                       {"ports", "containerPort"},
                                                       {"hostAliases", "ip"},
                                                       {"topologySpreadConstraints", "topologyKey"}};
  const auto found = keys.find(list);
  return found == keys.end() ? nullptr : found->second;
}

json* counterpart(json& list, const std::string& list_name, const json& item, bool alone) {
  const char* key = merge_key(list_name);
  if (!key || list.empty())
    return nullptr;
  if (item.contains(key))
    for (auto& candidate : list)
      if (member(candidate, key) == item[key])
        return &candidate;
  // Older files give their one container any name; with no image, it cannot be a container of its own.
  const bool means_main =
      list_name == "containers" && (!item.contains("name") || (alone && !item.contains("image")));
  return means_main || (list_name == "imagePullSecrets" && alone) ? &list.front() : nullptr;
}

void merge(json& base, const json& stronger, const std::string& name = {}) {
  if (base.is_object() && stronger.is_object()) {
    for (const auto& [key, value] : stronger.items())
      merge(base[key], value, key);
  } else if (base.is_array() && stronger.is_array() && name != "command" && name != "args") {
    for (const auto& item : stronger) {
      if (auto* match = counterpart(base, name, item, stronger.size() == 1))
        merge(*match, item);
      else
        base.push_back(item);
    }
  } else {
    base = stronger;
  }
}

json requirement(const std::string& key, const char* relation, const std::vector<std::string>& values = {}) {
  auto made = object({{"key", key}, {"operator", relation}});
  if (!values.empty())
    made["values"] = values;
  return made;
}

json mount(const char* volume, const std::string& path) {
  return object({{"name", volume}, {"mountPath", path}});
}

json empty_directory(const char* volume) {
  return object({{"name", volume}, {"emptyDir", json::object()}});
}

json variable(const char* name, const std::string& value) {
  return object({{"name", name}, {"value", value}});
}

/// NVIDIA's images ask for every GPU of the node unless they are told otherwise.
json no_gpus() {
  return list_of(variable("NVIDIA_VISIBLE_DEVICES", "none"));
}

void request_gpus(json& spec, int count, const gpu_placement& gpus) {
  for (const auto* kind : {"requests", "limits"})
    spec["containers"][0]["resources"][kind][gpus.resource] = std::to_string(count);
  auto toleration = requirement(gpus.resource, "Exists");
  toleration["effect"] = "NoSchedule";
  spec["tolerations"] = list_of(toleration);
  if (!gpus.runtime_class.empty())
    spec["runtimeClassName"] = gpus.runtime_class;
}

void avoid_gpus(json& spec) {
  spec["containers"][0]["env"] = no_gpus();
  json unlabelled;
  for (const auto* key : gpu_label_keys)
    unlabelled["matchExpressions"].push_back(requirement(key, "DoesNotExist"));
  spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
      list_of(object({{"weight", 1}, {"preference", unlabelled}}));
}

/// The agent is built for the daemon's machine, and a cluster may mix architectures.
#ifdef __aarch64__
constexpr const char* agent_architecture = "arm64";
#else
constexpr const char* agent_architecture = "amd64";
#endif

void prefer_separate_nodes(json& spec, const create_token& token) {
  auto term = object({{"topologyKey", "kubernetes.io/hostname"}});
  term["labelSelector"]["matchLabels"][token_label] = token.text;
  spec["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
      list_of(object({{"weight", 100}, {"podAffinityTerm", term}}));
}

/// The part of the pod that pod_config may change.
json default_pod(const create_request& request, const json& details, const gpu_placement& gpus) {
  const auto& offer = request.offer;
  json pod = object({{"apiVersion", "v1"}, {"kind", "Pod"}});
  pod["metadata"]["labels"] = offer.labels;
  auto& spec = pod["spec"];
  spec["containers"] = list_of(object({{"name", main_container},
                                       {"image", offer.image},
                                       {"volumeMounts", list_of(mount("dshm", "/dev/shm"))}}));
  spec["volumes"] = list_of(object({{"name", "dshm"}, {"emptyDir", object({{"medium", "Memory"}})}}));

  // Memory is in decimal units, as SkyPilot asks for it, so that a task fits the nodes that it fitted there.
  auto& requests = spec["containers"][0]["resources"]["requests"];
  requests["cpu"] = fmt::format("{}m", std::max(1LL, std::llround(offer.cpus * 1000)));
  requests["memory"] = fmt::format("{}M", std::max(1LL, std::llround(offer.memory_gib * 1000)));
  if (details.contains("ephemeral_storage_gib"))
    requests["ephemeral-storage"] = fmt::format("{}Gi", details["ephemeral_storage_gib"].get<int>());

  spec["nodeSelector"] = object({{"kubernetes.io/os", "linux"}, {"kubernetes.io/arch", agent_architecture}});
  spec["automountServiceAccountToken"] = details.contains("service_account");
  if (details.contains("service_account"))
    spec["serviceAccountName"] = details["service_account"];
  if (offer.accelerator.empty())
    avoid_gpus(spec);
  else
    request_gpus(spec, offer.accelerator_count, gpus);
  if (request.node_names.size() > 1)
    prefer_separate_nodes(spec, request.token);
  return pod;
}

/// Terms are alternatives, so ours must be part of each of the user's, or theirs would admit any model.
void require_model(json& spec, const gpu_placement& gpus) {
  auto& terms =
      spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
  const auto theirs = terms.empty() ? list_of(json::object()) : terms;
  terms = json::array();
  for (const auto& term : theirs) {
    for (const auto& [key, values] : gpus.labels) {
      terms.push_back(term);
      terms.back()["matchExpressions"].push_back(requirement(key, "In", values));
    }
  }
}

/// Sets what aloft depends on, and notes where that undoes the user's word.
void take_control(json& pod, const create_request& request, const std::string& owner,
                  std::set<std::string>& overruled) {
  const auto force = [&](json& parent, const std::string& path, const char* key, const json& value) {
    if (parent.contains(key) && parent[key] != value)
      overruled.insert(path + "." + key);
    parent[key] = value;
    if (value.is_null())
      parent.erase(key);
  };
  auto& metadata = pod["metadata"];
  force(metadata, "metadata", "name", nullptr);
  force(metadata, "metadata", "namespace", request.offer.account.scope);
  force(metadata["labels"], "metadata.labels", managed_by_label, "aloft");
  force(metadata["labels"], "metadata.labels", owner_label, owner);
  force(metadata["labels"], "metadata.labels", token_label, request.token.text);
  force(metadata["labels"], "metadata.labels", cluster_label, request.cluster_id.text);
  force(metadata["annotations"], "metadata.annotations", cluster_annotation,
        json::parse(json_string(request.cluster_name)));

  auto& spec = pod["spec"];
  force(spec, "spec", "restartPolicy", "Never");
  merge(spec["volumes"], list_of(empty_directory(agent_volume)), "volumes");
  auto& container = spec["containers"][0];
  container["name"] = main_container;
  force(container, "spec.containers[0]", "command", shell_command(main_script));
  force(container, "spec.containers[0]", "args", nullptr);
  merge(container["volumeMounts"], list_of(mount(agent_volume, agent_root)), "volumeMounts");
}

/// With no empty or `.` part, and no final slash: the root is empty.
std::string plain_path(std::string_view path) {
  std::string plain;
  for (const auto part : split(path, '/'))
    if (!part.empty() && part != ".")
      plain.append("/").append(part);
  return plain;
}

bool is_mountable(std::string_view path) {
  if (path.empty() || path.contains('\0') || (std::string{path} + "/").contains("/../"))
    return false;
  for (size_t length = 0; !path.empty(); path.remove_prefix(length))
    if (length = utf8_length(path); length == 0)
      return false;
  return true;
}

bool is_on_a_volume(const std::string& path, const json& mounts) {
  return std::any_of(mounts.begin(), mounts.end(), [&](const json& mounted) {
    return (path + "/").starts_with(plain_path(mounted.value("mountPath", "")) + "/");
  });
}

json preparing_container(const json& main, json command) {
  auto made = object({{"name", paths_volume},
                      {"command", std::move(command)},
                      {"env", no_gpus()},
                      {"terminationMessagePolicy", "FallbackToLogsOnError"},
                      {"volumeMounts", list_of(mount(paths_volume, "/.aloft-paths"))}});
  for (const auto* key : {"image", "imagePullPolicy", "securityContext"})
    if (main.contains(key))
      made[key] = main[key];
  // A quota wants these of every container. A pod needs the larger of the two containers', not the sum.
  for (const auto* kind : {"requests", "limits"})
    for (const auto* resource : {"cpu", "memory", "ephemeral-storage"})
      if (auto amount = member(member(member(main, "resources"), kind), resource); !amount.is_null())
        made["resources"][kind][resource] = std::move(amount);
  return made;
}

/// Mounts over each path a copy that the pod's user owns. What is on a volume already is left to that one.
result<void> make_writable(json& spec, std::vector<writable_path> paths) {
  for (auto& wanted : paths) {
    if (!wanted.path.starts_with('/') || !is_mountable(plain_path(wanted.path)))
      return fail(ec::invalid, fmt::format("cannot copy files to {} in a pod", quote(wanted.path)),
                  "use an absolute path below the root, in UTF-8 and without \"..\"");
    wanted.path = plain_path(wanted.path);
  }
  // A directory then comes before what is in it.
  std::sort(paths.begin(), paths.end(), [](const auto& a, const auto& b) { return a.path < b.path; });
  auto& main = spec["containers"][0];
  auto command = shell_command(prepare_script);
  int count = 0;
  for (const auto& [path, is_directory] : paths) {
    if (is_on_a_volume(path, main["volumeMounts"]))
      continue;
    main["volumeMounts"].push_back(mount(paths_volume, path));
    main["volumeMounts"].back()["subPath"] = std::to_string(count++);
    command.push_back(is_directory ? "d" : "f");
    command.push_back(literal(path));
  }
  if (count > 0) {
    spec["volumes"].push_back(empty_directory(paths_volume));
    spec["initContainers"].push_back(preparing_container(main, std::move(command)));
  }
  return {};
}

result<pod_specs> build_or_throw(const create_request& request, const std::string& owner,
                                 const gpu_placement& gpus) {
  const auto details = json::parse(request.offer.details.text);
  auto pod = default_pod(request, details, gpus);
  for (const auto& layer : member(details, "custom_metadata"))
    merge(pod["metadata"], layer);
  for (const auto& layer : member(details, "pod_configs"))
    merge(pod, layer);
  pod_specs built;
  take_control(pod, request, owner, built.overruled);
  if (!request.offer.accelerator.empty())
    require_model(pod["spec"], gpus);
  if (request.login)
    pod["spec"]["imagePullSecrets"].push_back(object({{"name", shared_name(request, "login")}}));
  ALOFT_TRY(mount_volumes(pod["spec"], request));
  auto writable = request.writable_paths;
  // The agent names the cluster's other nodes there, which needs neither the cluster's DNS nor root.
  if (request.num_nodes > 1)
    writable.push_back({"/etc/hosts", false});
  ALOFT_TRY(make_writable(pod["spec"], std::move(writable)));
  for (const auto& name : request.node_names) {
    pod["metadata"]["name"] = name;
    pod["metadata"]["labels"][role_label] = name == request.head_name ? "head" : "worker";
    merge(pod["spec"]["containers"][0]["env"], list_of(variable("ALOFT_NODE", name)), "env");
    built.pods.push_back(pod.dump());
  }
  return built;
}

} // namespace

raw_json write_details(const pod_details& details) {
  json written = json::object();
  if (details.ephemeral_storage_gib)
    written["ephemeral_storage_gib"] = *details.ephemeral_storage_gib;
  written["ports"] = name_of(details.ports);
  if (!details.service_account.empty())
    written["service_account"] = details.service_account;
  for (const auto& layer : details.custom_metadata)
    written["custom_metadata"].push_back(json::parse(layer.text));
  for (const auto& layer : details.pod_configs)
    written["pod_configs"].push_back(json::parse(layer.text));
  return {written.dump(-1, ' ', false, json::error_handler_t::replace)};
}

result<pod_specs> build_pods(const create_request& request, const std::string& owner,
                             const gpu_placement& gpus) {
  try {
    return build_or_throw(request, owner, gpus);
  } catch (const json::exception& error) {
    const std::string_view what = error.what();
    return fail(ec::invalid,
                fmt::format("pod_config or custom_metadata does not have the shape of a pod: {}",
                            printable(trim(what.substr(what.find(']') + 1)))),
                "check that its lists and maps are where a Pod has them");
  }
}

} // namespace aloft::kubernetes
