#include <algorithm>
#include <fnmatch.h>
#include <utility>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/base/text.hpp"
#include "core/config/gaps.hpp"
#include "core/config/grants.hpp"
#include "core/config/layers.hpp"
#include "core/config/load.hpp"
#include "core/config/rulebook.hpp"
#include "core/config/schema.hpp"
#include "core/config/workspaces.hpp"
#include "core/task/values.hpp"
#include "core/yaml/parse.hpp"
#include "core/yaml/shape.hpp"
#include "core/yaml/weight.hpp"

namespace aloft {
namespace {

using yaml::has_word;
using yaml::kind;
using yaml::node;
using yaml::refuse;

constexpr std::string_view daemon_sections =
    "daemon catalog events storage allowed_clouds api_server workspaces rbac budgets retention db daemons";
/// Those of the daemon's own file that their users read for themselves.
constexpr std::string_view feature_sections = "jobs events storage";
constexpr std::string_view privileged = "pod_config custom_metadata remote_identity namespace allowed_nodes";

template <class Strings>
bool contains(const Strings& all, std::string_view one) {
  return std::ranges::find(all, one) != all.end();
}

bool names_a_place(const rulebook& rules, std::string_view section) {
  return has_word(rules.places(), section) || has_word(storage_clouds, section);
}

/// Whether providers read the section for themselves.
bool is_for_providers(const rulebook& rules, std::string_view section) {
  return rules.cloud_named(section) || has_word("ssh docker provision", section);
}

bool lacks_provider(const rulebook& rules, std::string_view section) {
  const auto* cloud = rules.cloud_named(section);
  return cloud ? !cloud->has_provider : section == "huggingface";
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

/// Whether leaving the value out would be any different.
bool asks_for_something(const node& value) {
  if (value.is(kind::map))
    return std::ranges::any_of(value.members,
                               [](const auto& entry) { return asks_for_something(entry.value); });
  if (value.is(kind::list))
    return !value.items.empty();
  return value.is(kind::boolean) ? *value.boolean() : static_cast<bool>(value);
}

void report_context(const node& section, gap_report& report) {
  for (const auto& [key, value] : section.members)
    if (asks_for_something(value))
      report.uses("kubernetes." + key.text, key.at);
  if (const auto& nodes = section["allowed_nodes"]; asks_for_something(nodes["ips"]))
    report.uses("kubernetes.allowed_nodes.ips", nodes.find("ips")->key.at);
}

bool asks_for_a_controller(const node& jobs) {
  return std::ranges::any_of(jobs.members, [](const auto& entry) {
    return !has_word(schema::job_limits, entry.key.text) && asks_for_something(entry.value);
  });
}

void report_gaps(const rulebook& rules, const node& root, const config& settings, const config_use& use,
                 gap_report& report) {
  const auto may_use = [&](const std::string& context) {
    const auto& possible = use.contexts ? use.contexts : settings.allowed_contexts;
    return !possible || contains(*possible, context);
  };
  const bool uses_kubernetes = (!use.contexts || !use.contexts->empty()) &&
                               (!settings.allowed_clouds || contains(*settings.allowed_clouds, "kubernetes"));
  for (const auto& [key, value] : root.members) {
    if (key.text == "kubernetes") {
      if (!uses_kubernetes)
        continue;
      report_context(value, report);
      for (const auto& [context, section] : value["context_configs"].members)
        if (may_use(context.text))
          report_context(section, report);
    } else if (key.text == "rbac") {
      if (asks_for_something(value["roles"]))
        report.uses("rbac.roles", value.find("roles")->key.at);
    } else if (key.text == "api_server" && value["endpoint"]) {
      report.uses("api_server.endpoint", value.find("endpoint")->key.at);
    } else if (key.text == "jobs") {
      if (asks_for_a_controller(value))
        report.uses(key.text, key.at);
    } else if (asks_for_something(value)) {
      report.uses(lacks_provider(rules, key.text) ? "cloud_without_provider" : key.text, key.at, key.text);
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

result<void> check_url(const node& value, std::string_view path) {
  if (value && !value.text.starts_with("http://") && !value.text.starts_with("https://"))
    return refuse(value.at, fmt::format("{} must start with http:// or https://", path));
  return {};
}

result<std::optional<std::chrono::minutes>> longest_run(const node& section) {
  const auto& value = section["dws"]["max_run_duration"];
  if (!value)
    return std::nullopt;
  ALOFT_LET(seconds, read_duration(value, "dws.max_run_duration", std::chrono::minutes{1}));
  return std::chrono::duration_cast<std::chrono::minutes>(seconds);
}

result<void> check_context(const node& section) {
  const auto& name = section["namespace"];
  const auto fits = [](char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || c == '-'; };
  if (name && (name.text.empty() || name.text.size() > 63 || !std::ranges::all_of(name.text, fits) ||
               name.text.front() == '-' || name.text.back() == '-'))
    return refuse(name.at, fmt::format("{} cannot be a namespace", name.shown()),
                  "use at most 63 lower-case letters, digits and inner dashes");
  for (const auto* key : {"default_image", "remote_identity"})
    if (section[key].is(kind::string) && section[key].text.empty())
      return refuse(section[key].at, fmt::format("kubernetes.{} is empty", key), "remove the key");
  ALOFT_TRY(longest_run(section));
  for (const auto* key : {"name", "namespace"})
    if (const auto* entry = section["custom_metadata"].find(key))
      return refuse(entry->key.at, fmt::format("custom_metadata cannot set {}", key),
                    "aloft names its pods, and kubernetes.namespace says where they go");
  return {};
}

result<void> check_values(const node& layer) {
  ALOFT_TRY(check_url(layer["catalog"]["url"], "catalog.url"));
  ALOFT_TRY(check_url(layer["daemon"]["url"], "daemon.url"));
  ALOFT_TRY(check_url(layer["events"]["webhook"]["url"], "events.webhook.url"));
  for (const auto& [key, value] : layer.members)
    ALOFT_TRY(check_url(value["endpoint"], key.text + ".endpoint"));
  ALOFT_TRY(check_context(layer["kubernetes"]));
  for (const auto& context : layer["kubernetes"]["context_configs"].members)
    ALOFT_TRY(check_context(context.value));
  for (const auto& workspace : layer["workspaces"].members)
    ALOFT_TRY(check_values(workspace.value));
  return {};
}

result<node> parse_layer(const rulebook& rules, const source_file& file) {
  if (file.text.empty())
    return node{};
  ALOFT_LET(layer, yaml::parse_document(file));
  ALOFT_TRY(schema::check_config(rules, layer));
  ALOFT_TRY(check_values(layer));
  return std::move(layer);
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
  read("max_clusters", out.daemon.max_clusters);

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

/// `quota.queue` is the newer name.
const node& queue_in(const node& section) {
  return section["quota"]["queue"] ? section["quota"]["queue"] : section["kueue"]["local_queue_name"];
}

void note_privileged(std::string_view key, config& out) {
  add_once(out.privileged_keys, fmt::format("kubernetes.{}", key));
}

void note_privileged_context(const node& daemon, const node& section, config& out) {
  for (const auto& [key, value] : section.members)
    if (value && has_word(privileged, key.text) && !is_granted(daemon, key.text, value))
      note_privileged(key.text, out);
}

/// Anyone may choose these, but not escape the queue, the limits or the exposure that the daemon's file sets.
void note_escapes(const node& own, const node& workspace, const node& section,
                  const std::optional<std::string>& context, config& out) {
  constexpr auto queue = "kueue.local_queue_name";
  std::vector<std::optional<std::string>> reached{context};
  for (const auto* layer : {&own, &workspace})
    for (const auto& entry : (*layer)["kubernetes"]["context_configs"].members)
      if (!context)
        reached.emplace_back(entry.key.text);
  for (const std::string key : {queue, "set_pod_resource_limits", "ports"}) {
    const auto value_in = [&](const node& from) -> const node& {
      return key == queue ? queue_in(from) : from[key];
    };
    const auto escapes_in = [&](const std::optional<std::string>& where) {
      for (const auto* layer : {&workspace, &own}) {
        const auto& general = (*layer)["kubernetes"];
        const auto& special = general["context_configs"][where.value_or("")];
        if (const auto& rule = value_in(value_in(special) ? special : general))
          return !same_value(value_in(section), rule);
      }
      return false;
    };
    if (value_in(section) && std::ranges::any_of(reached, escapes_in))
      note_privileged(key, out);
  }
}

void add_kubernetes_section(const node& section, const std::optional<std::string>& context, config& out) {
  if (!section)
    return;
  kubernetes_settings settings;
  settings.namespace_name = section["namespace"].string();
  settings.default_image = section["default_image"].string();
  if (const auto seconds = section["provision_timeout"].integer())
    settings.provision_timeout = std::chrono::seconds{*seconds};
  settings.autoscaler = read_enum<autoscaler_kind>(section["autoscaler"]);
  settings.ports = read_enum<port_mode>(section["ports"]);
  settings.queue = queue_in(section).string();
  if (const auto seconds = section["kueue"]["admission_timeout"].integer())
    settings.admission_timeout = std::chrono::seconds{*seconds};
  settings.dws = section["dws"]["enabled"].boolean();
  settings.dws_max_run_duration = longest_run(section).value_or(std::nullopt);
  if (const auto& factor = section["set_pod_resource_limits"])
    settings.limit_factor = factor.number;
  if (const auto& nodes = section["allowed_nodes"]) {
    settings.nodes = allowed_nodes{.names = nodes["names"].strings()};
    for (const auto& [key, value] : nodes["label_selector"].members)
      settings.nodes->labels[key.text] = value.text;
  }
  if (section["pod_config"])
    settings.pod_configs.push_back({json_text(section["pod_config"])});
  if (section["custom_metadata"])
    settings.custom_metadata.push_back({json_text(section["custom_metadata"])});
  const auto& identity = section["remote_identity"];
  if (identity.is(kind::string))
    settings.remote_identity = identity.text;
  // The first pattern that matches wins, so it must come last.
  for (auto entry = identity.members.rbegin(); entry != identity.members.rend(); ++entry) {
    if (!context)
      out.kubernetes_layers.push_back({entry->key.text, true, {.remote_identity = entry->value.text}});
    else if (fnmatch(entry->key.text.c_str(), context->c_str(), 0) == 0)
      settings.remote_identity = entry->value.text;
  }
  out.kubernetes_layers.push_back({context, false, std::move(settings)});
}

void read_kubernetes(const node& own, const node& workspace, const config_layers& layers, config& out) {
  const auto add = [&](const node& layer, const node& section, const std::optional<std::string>& context) {
    if (&layer != &own && &layer != &workspace) {
      note_escapes(own, workspace, section, context, out);
      note_privileged_context(own, section, out);
    }
    add_kubernetes_section(section, context, out);
  };
  const auto add_general = [&](const node& layer) { add(layer, layer["kubernetes"], std::nullopt); };
  const auto add_contexts = [&](const node& layer) {
    for (const auto& [context, section] : layer["kubernetes"]["context_configs"].members)
      add(layer, section, context.text);
  };
  // Among files, what is said of one context beats what is said of all, whichever file says it.
  add_general(own);
  std::ranges::for_each(layers.client_files, add_general);
  add_contexts(own);
  add_general(workspace);
  add_contexts(workspace);
  std::ranges::for_each(layers.client_files, add_contexts);
  add_general(layers.task);
  std::ranges::for_each(layers.overrides, add_general);
  std::ranges::for_each(layers.overrides, add_contexts);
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

kubernetes_settings config::kubernetes(const std::string& context) const {
  kubernetes_settings out;
  const auto replace = [](auto& value, const auto& stronger) {
    if (stronger)
      value = stronger;
  };
  for (const auto& [which, is_pattern, settings] : kubernetes_layers) {
    if (which && (is_pattern ? fnmatch(which->c_str(), context.c_str(), 0) != 0 : *which != context))
      continue;
    replace(out.namespace_name, settings.namespace_name);
    replace(out.default_image, settings.default_image);
    replace(out.remote_identity, settings.remote_identity);
    replace(out.provision_timeout, settings.provision_timeout);
    replace(out.autoscaler, settings.autoscaler);
    replace(out.ports, settings.ports);
    replace(out.queue, settings.queue);
    replace(out.admission_timeout, settings.admission_timeout);
    replace(out.dws, settings.dws);
    replace(out.dws_max_run_duration, settings.dws_max_run_duration);
    replace(out.limit_factor, settings.limit_factor);
    replace(out.nodes, settings.nodes);
    std::ranges::copy(settings.pod_configs, std::back_inserter(out.pod_configs));
    std::ranges::copy(settings.custom_metadata, std::back_inserter(out.custom_metadata));
  }
  return out;
}

result<config_layers> parse_layers(const rulebook& rules, const source_file& daemon_config,
                                   const std::vector<source_file>& client_files,
                                   const std::vector<source_file>& overrides) {
  constexpr size_t most_layers = 64;
  if (client_files.size() + overrides.size() > most_layers)
    return fail(ec::too_large, fmt::format("there are more than {} layers of config", most_layers),
                "put the settings in one file");
  ALOFT_LET(daemon, parse_layer(rules, daemon_config));
  config_layers layers{.daemon = std::move(daemon)};
  // Aliases let each of many small files expand to the limit of one.
  constexpr size_t most_values = 250'000;
  size_t values = 0;
  const auto add = [&](const source_file& file, std::vector<node>& to) -> result<void> {
    ALOFT_LET(layer, parse_layer(rules, file));
    if ((values += yaml::values_in(layer)) > most_values)
      return fail(ec::too_large,
                  fmt::format("the layers of config hold more than {} values in all", most_values));
    to.push_back(std::move(layer));
    return {};
  };
  for (const auto& file : client_files) {
    // A user's own daemon reads the same file as its client. Twice would double the lists of pod_config.
    if (&file == &client_files.front() && file.text == daemon_config.text)
      continue;
    ALOFT_TRY(add(file, layers.client_files));
  }
  for (const auto& file : overrides)
    ALOFT_TRY(add(file, layers.overrides));
  return layers;
}

result<config> merge_layers(const rulebook& rules, config_layers layers, const config_use& use) {
  ALOFT_TRY(schema::check_task_config(rules, layers.task));
  ALOFT_TRY(check_values(layers.task));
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
    report_gaps(rules, take_daemon_keys(rules, layer, layers.daemon, report), out, use, report);
    note_privileged_sections(rules, daemon, layer, out);
    merge(merged, layer);
  };
  std::ranges::for_each(layers.client_files, apply);
  apply(layers.task);
  std::ranges::for_each(layers.overrides, apply);
  report_gaps(rules, merged, out, use, report);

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

result<source_file> config_assignment(const rulebook& rules, std::string_view assignment) {
  const auto path = assignment.substr(0, assignment.find('='));
  const auto keys = split(path, '.');
  if (path.size() == assignment.size() || contains(keys, ""))
    return fail(ec::invalid, fmt::format("--config: {} is neither a file nor KEY=VALUE", quote(path)),
                "for example, --config kubernetes.provision_timeout=600");
  source_file layer{fmt::format("--config {}", path), ""};
  std::string indent;
  for (const auto key : keys) {
    layer.text += indent;
    append_json_string(layer.text, key);
    layer.text += ":\n";
    indent += ' ';
  }
  for (const auto line : split(assignment.substr(path.size() + 1), '\n'))
    layer.text += fmt::format("{}{}\n", indent, line);
  ALOFT_TRY(parse_layer(rules, layer));
  return layer;
}

} // namespace aloft
