#include "provision/kubernetes/pod_json.hpp"

#include <nlohmann/json.hpp>

namespace aloft::kubernetes {
namespace {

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

} // namespace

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

const json& member(const json& from, const std::string& key) {
  static const json none;
  return from.contains(key) ? from[key] : none;
}

std::string literal(std::string_view argument) {
  std::string out;
  for (const char c : argument)
    out.append(c == '$' ? 2 : 1, c);
  return out;
}

json shell_command(std::string_view script) {
  return json::array({"sh", "-c", literal(script), "aloft"});
}

json mount(const char* volume, const std::string& path) {
  return object({{"name", volume}, {"mountPath", path}});
}

json empty_directory(const char* volume) {
  return object({{"name", volume}, {"emptyDir", json::object()}});
}

json variable(const std::string& name, const std::string& value) {
  return object({{"name", name}, {"value", value}});
}

json no_gpus() {
  return list_of(variable("NVIDIA_VISIBLE_DEVICES", "none"));
}

json preparing_container(const char* name, const json& main, json command) {
  auto made = object({{"name", name},
                      {"command", std::move(command)},
                      {"env", no_gpus()},
                      {"terminationMessagePolicy", "FallbackToLogsOnError"}});
  for (const auto* key : {"image", "imagePullPolicy"})
    if (main.contains(key))
      made[key] = main[key];
  // A quota wants these of every container. A pod needs the larger of the two containers', not the sum.
  for (const auto* kind : {"requests", "limits"})
    for (const auto* resource : {"cpu", "memory", "ephemeral-storage"})
      if (const auto& amount = member(member(member(main, "resources"), kind), resource); !amount.is_null())
        made["resources"][kind][resource] = amount;
  return made;
}

void request_devices(json& container, const std::string& resource, std::int64_t count) {
  for (const auto* kind : {"requests", "limits"})
    container["resources"][kind][resource] = std::to_string(count);
}

void merge(json& base, const json& stronger, const std::string& name) {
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

} // namespace aloft::kubernetes
