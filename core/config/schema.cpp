#include "core/config/schema.hpp"

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/config/rulebook.hpp"

namespace aloft::schema {
namespace {

constexpr shape read_access = exactly_one_of("allowed_users all");

constexpr field kueue_keys[] = {{"local_queue_name", text}, {"admission_timeout", integer}};
constexpr field quota_keys[] = {{"queue", text}};
constexpr field dws_keys[] = {{"enabled", boolean}, {"max_run_duration", minutes}};
constexpr field node_keys[] = {{"label_selector", text_map}, {"names ips", texts}};
constexpr field rdma_keys[] = {{"mode resource networks", text}};
constexpr field availability_keys[] = {{"storage_class_name", text}};
constexpr field auto_mount_keys[] = {
    {"volume_name", text}, {"mount_paths", texts}, {"scope", exactly_one_of("personal workspace global")}};
constexpr shape auto_mount = record(auto_mount_keys, "volume_name mount_paths");
constexpr shape docker_mode = exactly_one_of("ALL BUILD");
constexpr field sidecar_keys[] = {{"mode", docker_mode}, {"cache_volume", text}};

constexpr field pod_keys[] = {{"pod_config custom_metadata", any_map},
                              {"provision_timeout max_inline_command_length", integer}};
constexpr shape pod = record(pod_keys);
constexpr field context_keys[] = {{"namespace default_image", text},
                                  {"remote_identity", text_map | text},
                                  {"autoscaler", one_of("gke karpenter coreweave nebius generic")},
                                  {"ports", one_of("loadbalancer ingress podip")},
                                  {"networking", one_of("portforward nodeport")},
                                  {"kueue", record(kueue_keys)},
                                  {"quota", record(quota_keys)},
                                  {"dws", record(dws_keys)},
                                  {"high_availability", record(availability_keys)},
                                  {"allowed_nodes", record(node_keys)},
                                  {"rdma", record(rdma_keys)},
                                  {"pricing", record(price_keys)},
                                  {"set_pod_resource_limits", boolean | within(number, 1)},
                                  {"auto_mounts", list_of(auto_mount)},
                                  {"enable_docker", record(sidecar_keys, "mode") | docker_mode | boolean},
                                  {"post_provision_runcmd apt_mirrors", texts}};
constexpr shape context = extend(pod, context_keys);
constexpr field kubernetes_keys[] = {
    {"allowed_contexts", names_or_all}, {"context_configs", map_of(context)}, {"endpoint", text}};
constexpr field ssh_keys[] = {
    {"allowed_node_pools", texts}, {"context_configs", map_of(pod)}, {"remote_identity", identity}};

constexpr field workspace_kubernetes_keys[] = {
    {"disabled", boolean}, {"allowed_contexts", names_or_all}, {"context_configs", map_of(context)}};
constexpr field server_keys[] = {
    {"endpoint service_account_token", text},
    {"requests_retention_hours logs_retention_hours cluster_event_retention_hours "
     "cluster_debug_event_retention_hours cluster_terminal_event_retention_hours "
     "launch_attempt_retention_hours daemon_log_max_bytes",
     number}};
constexpr field docker_keys[] = {{"run_options", text_or_texts}};
constexpr field gpu_keys[] = {{"disable_ecc", boolean}};
constexpr field provision_keys[] = {{"ssh_timeout", positive}, {"install_conda", boolean}};
constexpr field grant_keys[] = {{"pod_config docker_options identities buckets", texts}};
constexpr field rbac_keys[] = {{"default_role", one_of("admin user viewer")},
                               {"users_may_set", record(grant_keys)},
                               {"restrict_config_to_admins", boolean},
                               {"roles", any_map}};

constexpr field cap_keys[] = {{"usd_per_hour gpus usd_per_month", measure},
                              {"idle_minutes stopped_days", within(integer, 1, 1'000'000)},
                              {"when_spent", one_of("stop down keep")}};
constexpr shape caps = record(cap_keys);
constexpr field budget_keys[] = {{"each_user", caps}, {"users", map_of(caps)}};
constexpr field retention_keys[] = {{"events_days logs_days audit_days", within(number, 0, 36'500)},
                                    {"requests_days uploads_days history_days", within(number, 1, 36'500)}};

constexpr field tls_keys[] = {{"certificate key", text}};
constexpr field catalog_keys[] = {{"update", boolean}, {"url", text}};
constexpr field daemon_keys[] = {
    {"admins", texts},
    {"listen url", text},
    {"tls", record(tls_keys, "certificate key")},
    {"log_level", one_of("trace debug info warning warn error")},
    {"cancel_grace_seconds", within(integer, 0, 86'400)},
    {"disk_reserve_mib", count},
    {"requests_per_second", within(integer, 1, 1'000'000)},
    {"upload_quota_mib log_quota_mib user_log_quota_mib max_clusters", positive}};

constexpr field webhook_keys[] = {{"url secret", text}};
constexpr field event_keys[] = {{"webhook", record(webhook_keys)}, {"keep", positive}};
constexpr field storage_keys[] = {{"long_lived_keys", boolean}, {"rclone", text}};

constexpr shape hook_event = exactly_one_of("stop preemption down");
constexpr field hook_keys[] = {{"run", text}, {"events", list_of(hook_event)}, {"timeout", positive}};
constexpr shape hook = record(hook_keys, "run");

/// Words: whole sections, or keys of one. The clouds list their own.
constexpr std::string_view keys_for_tasks =
    "hooks active_workspace docker nvidia_gpus ssh.pod_config ssh.custom_metadata ssh.provision_timeout "
    "kubernetes.pod_config kubernetes.custom_metadata kubernetes.provision_timeout kubernetes.dws "
    "kubernetes.kueue kubernetes.quota kubernetes.remote_identity kubernetes.enable_docker "
    "kubernetes.set_pod_resource_limits";

void add_clouds(std::vector<field>& keys, const rulebook& rules, shape cloud_rules::* section) {
  for (const auto& cloud : rules.clouds())
    keys.push_back({cloud.name, cloud.*section});
}

shape make_workspace(const rulebook& rules, shape_pool& pool) {
  std::vector<field> keys{{"private shared", boolean},
                          {"budget", caps},
                          {"allowed_users", texts},
                          {"read_access", read_access},
                          {"local", cloud_switch},
                          {"kubernetes", extend(context, workspace_kubernetes_keys)},
                          {"ssh", extend(cloud_switch, ssh_keys)}};
  add_clouds(keys, rules, &cloud_rules::workspace_section);
  keys.push_back({storage_clouds, cloud_switch});
  return pool.record(std::move(keys)) | nothing;
}

/// What `jobs` and `serve` share.
shape make_controller_section(const task_shapes& tasks, shape_pool& pool) {
  const auto controller =
      pool.record({{"resources", tasks.resources},
                   {"autostop", autostop},
                   {"consolidation_mode high_availability", boolean},
                   {"controller_logs_gc_retention_hours task_logs_gc_retention_hours", integer}});
  return pool.record({{"controller", controller},
                      {"bucket", text},
                      {"force_disable_cloud_bucket", boolean},
                      {"status_check", any_map}});
}

shape make_logs(const rulebook& rules, shape_pool& pool) {
  std::vector<std::string> names;
  for (const auto& cloud : rules.clouds())
    if (cloud.has_log_store)
      names.emplace_back(cloud.name);
  const auto stores = pool.keep(join(names, " "));
  return pool.record({{"store", one_of(stores)}, {stores, any_map}}, "store");
}

std::unexpected<failure> not_for_tasks(const node& key, std::string_view path) {
  return refuse(key.at, fmt::format("a task's config cannot set {}", path),
                "move it to config.yaml or .sky.yaml");
}

} // namespace

config_shapes make_config_shapes(const rulebook& rules, const task_shapes& tasks, shape_pool& pool) {
  const auto allowed_cloud = one_of(pool.keep(fmt::format("{} k8s {}", rules.places(), storage_clouds)));
  const auto controller_section = make_controller_section(tasks, pool);
  std::vector<field> keys{{"daemon", record(daemon_keys)},
                          {"catalog", record(catalog_keys)},
                          {"allowed_clouds", pool.list_of(allowed_cloud)},
                          {"active_workspace workspace admin_policy db", text},
                          {"workspaces", pool.map_of(make_workspace(rules, pool))},
                          {"kubernetes", extend(context, kubernetes_keys)},
                          {"ssh", extend(pod, ssh_keys)},
                          {"jobs", pool.extend(controller_section, {{job_limits, positive}})},
                          {"serve", controller_section},
                          {"events", record(event_keys)},
                          {"storage", record(storage_keys)},
                          {"api_server", record(server_keys)},
                          {"docker", record(docker_keys)},
                          {"nvidia_gpus", record(gpu_keys)},
                          {"provision", record(provision_keys)},
                          {"rbac", record(rbac_keys)},
                          {"budgets", record(budget_keys)},
                          {"retention", record(retention_keys)},
                          {"logs", make_logs(rules, pool)},
                          {"daemons workspace_config data dashboard metrics plugins", any_map}};
  add_clouds(keys, rules, &cloud_rules::section);
  keys.push_back({storage_clouds, any_cloud});
  const auto file = pool.record(std::move(keys)) | nothing;
  return {file, pool.extend(file, {{"hooks", list_of(hook)}}) | nothing};
}

result<void> check_config(const rulebook& rules, const node& layer) {
  return check(layer, rules.config_shapes().file, "", "the config");
}

result<void> check_task_config(const rulebook& rules, const node& layer) {
  ALOFT_TRY(check(layer, rules.config_shapes().in_task, "config"));
  for (const auto& [section, value] : layer.members) {
    if (!value || has_word(keys_for_tasks, section.text))
      continue;
    if (!value.is(kind::map))
      return not_for_tasks(section, section.text);
    const auto* cloud = rules.cloud_named(section.text);
    for (const auto& entry : value.members) {
      const auto path = section.text + '.' + entry.key.text;
      if (cloud ? !has_word(cloud->keys_for_tasks, entry.key.text) : !has_word(keys_for_tasks, path))
        return not_for_tasks(entry.key, printable(path));
    }
  }
  return {};
}

} // namespace aloft::schema
