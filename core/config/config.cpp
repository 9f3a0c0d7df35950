#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/base/text.hpp"
#include "core/config/grants.hpp"
#include "core/config/kubernetes_section.hpp"
#include "core/config/layer_gaps.hpp"
#include "core/config/layers.hpp"
#include "core/config/load.hpp"
#include "core/config/rulebook.hpp"
#include "core/config/schema.hpp"
#include "core/config/workspaces.hpp"
#include "core/yaml/shape.hpp"

namespace aloft {
namespace {

using yaml::has_word;
using yaml::kind;
using yaml::node;

constexpr std::string_view daemon_sections =
    "daemon catalog events storage allowed_clouds api_server workspaces rbac budgets retention db daemons";
/// Those of the daemon's own file that their users read for themselves.
constexpr std::string_view feature_sections = "jobs events storage";

bool names_a_place(const rulebook& rules, std::string_view section) {
  return has_word(rules.places(), section) || has_word(storage_clouds, section);
}

/// Whether providers read the section for themselves.
bool is_for_providers(const rulebook& rules, std::string_view section) {
  return rules.cloud_named(section) || has_word("ssh docker provision", section);
}

/// Maps merge, a null changes nothing, and any other value replaces.
void merge(node& into, const node& stronger) {
  if (!stronger)
    return;
  if (!into.is(kind::map) || !stronger.is(kind::map)) {
    into = stronger;
    return;
  }
  std::map<std::string, size_t> places;
  for (const auto& entry : into.members)
    places.emplace(entry.key.text, places.size());
  for (const auto& entry : stronger.members) {
    const auto place = places.find(entry.key.text);
    if (place == places.end()) {
      into.members.push_back(entry);
    } else if (entry.value) {
      into.members[place->second].key = entry.key;
      merge(into.members[place->second].value, entry.value);
    }
  }
}

/// Moves out of a client's layer what is the daemon's to decide.
node take_daemon_keys(const rulebook& rules, node& layer, const std::optional<node>& daemon,
                      gap_report& report) {
  const auto note = [&](const yaml::member& entry, const node& daemons, const std::string& path) {
    if (daemon && entry.value && !same_value(entry.value, daemons))
      report.notice(entry.key.at, fmt::format("{} is ignored here, because the daemon decides it", path),
                    "set it in the daemon's config.yaml");
  };
  const auto daemons = daemon.value_or(node{});
  node taken;
  for (auto& section : layer.members) {
    const auto& name = section.key.text;
    if (has_word(daemon_sections, name)) {
      note(section, daemons[name], name);
      taken.set({section.key, std::exchange(section.value, {})});
    } else if (name == "jobs" || names_a_place(rules, name)) {
      for (const auto key : split(name == "jobs" ? schema::job_limits : "endpoint allowed_contexts", ' ')) {
        if (const auto* entry = section.value.find(key)) {
          note(*entry, daemons[name][key], fmt::format("{}.{}", name, key));
          section.value.erase(key);
        }
      }
    }
  }
  return taken;
}

void read_daemon_keys(const rulebook& rules, const node& root, config& out) {
  const auto& section = root["daemon"];
  const auto read = [&](std::string_view key, auto& value) {
    if (section[key])
      value = std::remove_cvref_t<decltype(value)>(*section[key].integer());
  };
  out.daemon.admins = section["admins"].strings();
  out.daemon.log_level = to_lower(section["log_level"].string().value_or(out.daemon.log_level));
  read("cancel_grace_seconds", out.daemon.cancel_grace);
  read("disk_reserve_mib", out.daemon.disk_reserve_mib);
  read("upload_quota_mib", out.daemon.upload_quota_mib);
  read("log_quota_mib", out.daemon.log_quota_mib);
  read("user_log_quota_mib", out.daemon.user_log_quota_mib);
  read("max_clusters", out.daemon.max_clusters);
  read("requests_per_second", out.daemon.requests_per_second);

  if (root["allowed_clouds"]) {
    out.allowed_clouds = root["allowed_clouds"].strings();
    for (auto& cloud : *out.allowed_clouds)
      cloud = equals_ignoring_case(cloud, "k8s") ? "kubernetes" : to_lower(cloud);
  }
  const auto& contexts = root["kubernetes"]["allowed_contexts"];
  out.all_contexts = contexts.is(kind::string);
  if (contexts.is(kind::list))
    out.allowed_contexts = contexts.strings();

  out.catalog = {root["catalog"]["update"].boolean().value_or(true), root["catalog"]["url"].string()};
  for (const auto& [key, value] : root.members) {
    if (names_a_place(rules, key.text) && value["endpoint"])
      out.endpoints[key.text] = value["endpoint"].text;
    if (has_word(feature_sections, key.text) && value.is(kind::map))
      out.sections[key.text] = {json_text(value)};
  }
}

/// Whether the key shapes only the cluster itself, as its resources do.
bool is_open_to_all(const rulebook& rules, std::string_view section, std::string_view key) {
  const auto* cloud = rules.cloud_named(section);
  return key == "labels" || (cloud && has_word(cloud->keys_open_to_all, key));
}

/// A proxy command runs on the daemon's machine, and a network, a role or a container's options are the
/// operator's to choose.
void note_privileged_sections(const rulebook& rules, const node& daemon, const node& layer, config& out) {
  for (const auto& [name, section] : layer.members)
    if (is_for_providers(rules, name.text))
      for (const auto& [key, value] : section.members)
        if (value && !is_open_to_all(rules, name.text, key.text) &&
            !same_value(value, daemon[name.text][key.text]) && !is_granted(daemon, key.text, value))
          add_once(out.privileged_keys, fmt::format("{}.{}", name.text, key.text));
}

void read_sections(const rulebook& rules, const node& merged, config& out) {
  for (const auto& [name, section] : merged.members)
    if (is_for_providers(rules, name.text) && section.is(kind::map))
      out.sections[name.text] = {json_text(section)};
}

} // namespace

std::string config::section(const std::string& name) const {
  const auto found = sections.find(name);
  return found == sections.end() ? "{}" : found->second.text;
}

result<config> merge_layers(const rulebook& rules, config_layers layers, const config_use& use) {
  ALOFT_TRY(schema::check_task_config(rules, layers.task));
  ALOFT_TRY(check_config_values(layers.task));
  config out;
  const auto own = layers.daemon.value_or(node{});
  out.workspace = active_workspace(layers);
  out.disabled_in_workspace = disabled_in(own["workspaces"][out.workspace]);
  const auto workspace = layer_of_workspace(own["workspaces"][out.workspace]);
  auto daemon = own;
  // A workspace with another key or tenant has no use for the projects and networks of the daemon's.
  for (auto& [cloud, section] : daemon.members) {
    const auto& theirs = workspace[cloud.text];
    if (theirs["credentials_file_path"] ||
        (theirs["tenant_id"] && !same_value(theirs["tenant_id"], section["tenant_id"]))) {
      section.erase("tenant_id");
      section.erase("region_configs");
    }
  }
  merge(daemon, workspace);
  read_daemon_keys(rules, daemon, out);

  gap_report report{use.launches};
  auto merged = daemon;
  const auto apply = [&](node& layer) {
    // Ignoring a client's api_server.endpoint would still run the task where its user does not expect.
    report_config_gaps(rules, take_daemon_keys(rules, layer, layers.daemon, report), out, use, report);
    note_privileged_sections(rules, daemon, layer, out);
    merge(merged, layer);
  };
  std::ranges::for_each(layers.client_files, apply);
  apply(layers.task);
  std::ranges::for_each(layers.overrides, apply);
  report_config_gaps(rules, merged, out, use, report);

  read_kubernetes(own, workspace, layers, out);
  read_sections(rules, merged, out);
  out.findings = std::move(report.findings);
  return out;
}

result<config> load_config(const rulebook& rules, const source_file& daemon_config,
                           const std::vector<source_file>& client_files) {
  ALOFT_LET(layers, parse_layers(rules, daemon_config, client_files, {}));
  return merge_layers(rules, std::move(layers), {});
}

} // namespace aloft
