#include "provision/vsphere/estate.hpp"

#include <algorithm>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "core/cluster/accelerators.hpp"

namespace aloft::vsphere {
namespace {

/// If a datacenter has a folder of this name at its top, the clones go there.
constexpr std::string_view own_folder = "aloft";

constexpr link links[] = {{"Folder", "childEntity"},
                          {"Datacenter", "vmFolder"},
                          {"Datacenter", "hostFolder"},
                          {"ComputeResource", "host"},
                          {"HostSystem", "datastore"}};

/// vCenter lists a name with its `/`, `\` and `%` escaped as in a URL, and shows it to people without.
bool is_called(std::string_view listed, std::string_view given) {
  return listed == given || percent_decode(listed) == given;
}

bool is_gpu(const element& device) {
  constexpr int nvidia = 0x10de;
  constexpr int amd = 0x1002;
  constexpr int display_controller = 0x03;
  constexpr int processing_accelerator = 0x12;
  const int vendor = pci_id(device["vendorId"]);
  const int kind = pci_id(device["classId"]) >> 8;
  return (vendor == nvidia || vendor == amd) &&
         (kind == display_controller || kind == processing_accelerator);
}

/// ESXi says `GH100 [H100 PCIe]`, or with the vendor's driver `NVIDIATesla T4`.
std::string model_of(std::string product) {
  if (const auto open = product.find('['); open != std::string::npos)
    product = product.substr(open + 1, product.find(']', open) - open - 1);
  replace_all(product, "NVIDIA", "NVIDIA ");
  return accelerator_model(product);
}

std::vector<gpu> gpus_of(const managed_object& machine) {
  std::vector<gpu> found;
  for (const auto& device : machine["hardware.pciDevice"].children) {
    const auto is_passed_through = [&](const element& state) {
      return state["id"].text == device["id"].text && state["passthruEnabled"].is_true() &&
             state["passthruActive"].is_true();
    };
    if (is_gpu(device) && !device["deviceName"].text.empty() &&
        std::ranges::any_of(machine["config.pciPassthruInfo"].children, is_passed_through))
      found.push_back({model_of(device["deviceName"].text), device["id"].text, pci_id(device["vendorId"]),
                       pci_id(device["deviceId"])});
  }
  return found;
}

class object_graph {
public:
  explicit object_graph(const std::vector<managed_object>& objects) : objects_{objects} {
    for (const auto& object : objects)
      by_id_[object.self.id] = &object;
  }

  /// With no properties, if it is not known.
  const managed_object& at(const element& pointer) const {
    static const managed_object unknown;
    const auto found = by_id_.find(pointer.text);
    return found == by_id_.end() ? unknown : *found->second;
  }

  const managed_object& datacenter_of(const managed_object& object) const {
    const auto* above = &object;
    for (size_t steps = 0; steps < objects_.size() && (*above)["parent"]; ++steps)
      above = &at((*above)["parent"]);
    return *above;
  }

  reference folder_in(const managed_object& datacenter) const {
    const auto top = datacenter["vmFolder"].target();
    const auto own = std::ranges::find_if(objects_, [&](const managed_object& one) {
      return one.self.type == "Folder" && one["name"].text == own_folder && one["parent"].target() == top;
    });
    return own == objects_.end() ? top : own->self;
  }

private:
  const std::vector<managed_object>& objects_;
  std::map<std::string, const managed_object*> by_id_;
};

std::vector<datastore> datastores_of(const managed_object& machine, const object_graph& all) {
  std::vector<datastore> found;
  for (const auto& pointer : machine["datastore"].children) {
    const auto& store = all.at(pointer);
    const auto& mode = store["summary.maintenanceMode"].text;
    if (store["summary.accessible"].is_true() && (mode.empty() || mode == "normal"))
      found.push_back({store.self, store["summary.freeSpace"].number()});
  }
  return found;
}

compute_cluster cluster_from(const managed_object& resource, const object_graph& all) {
  const auto& datacenter = all.datacenter_of(resource);
  compute_cluster made{resource["name"].text, resource["resourcePool"].target(), datacenter.self,
                       all.folder_in(datacenter)};
  for (const auto& pointer : resource["host"].children) {
    const auto& machine = all.at(pointer);
    host one{machine.self,
             static_cast<int>(machine["summary.hardware.numCpuThreads"].number()),
             static_cast<int>(machine["summary.hardware.memorySize"].number() >> 30),
             static_cast<int>(machine["summary.quickStats.overallMemoryUsage"].number() >> 10),
             gpus_of(machine),
             datastores_of(machine, all)};
    if (machine["runtime.connectionState"].text == "connected" &&
        !machine["runtime.inMaintenanceMode"].is_true() && one.cpus > 0 && one.memory_gib > 0 &&
        !one.datastores.empty())
      made.hosts.push_back(std::move(one));
  }
  return made;
}

} // namespace

int pci_id(const element& number) {
  return static_cast<std::uint16_t>(number.number());
}

const machine_template* estate::find_template(std::string_view name, const reference& datacenter) const {
  const machine_template* best = nullptr;
  for (const auto& one : templates)
    if (is_called(one.name, name) && (best == nullptr || one.datacenter == datacenter))
      best = &one;
  return best;
}

property_query estate_query() {
  return {
      .wanted = {{"Folder", {"name", "parent"}},
                 {"Datacenter", {"vmFolder"}},
                 {"ComputeResource", {"name", "parent", "resourcePool", "host"}},
                 {"HostSystem",
                  {"runtime.connectionState", "runtime.inMaintenanceMode", "summary.hardware.numCpuThreads",
                   "summary.hardware.memorySize", "summary.quickStats.overallMemoryUsage",
                   "hardware.pciDevice", "config.pciPassthruInfo", "datastore"}},
                 {"Datastore", {"summary.accessible", "summary.maintenanceMode", "summary.freeSpace"}},
                 {"VirtualMachine", {"name", "parent", "config.template"}}},
      .links = links};
}

estate estate_from(const std::vector<managed_object>& objects, const std::vector<std::string>& allowed) {
  const object_graph all{objects};
  estate found;
  for (const auto& object : objects) {
    const auto& name = object["name"].text;
    if (object["config.template"].is_true())
      found.templates.push_back({name, object.self, all.datacenter_of(object).self});
    const auto names_it = [&](const std::string& given) { return is_called(name, given); };
    if (!object["resourcePool"] || (!allowed.empty() && std::ranges::none_of(allowed, names_it)))
      continue;
    // A zone is known by its name alone, so of two datacenters' namesakes only the first is used.
    if (auto cluster = cluster_from(object, all);
        !cluster.hosts.empty() && std::ranges::count(found.clusters, name, &compute_cluster::name) == 0)
      found.clusters.push_back(std::move(cluster));
  }
  return found;
}

} // namespace aloft::vsphere
