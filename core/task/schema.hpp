#pragma once

#include "core/config/clouds.hpp"
#include "core/yaml/shape.hpp"

/// The keys of task and volume files, and their types. What the values mean is checked as they are read.
namespace aloft::schema {

using namespace yaml;

inline constexpr shape size = text | integer;
inline constexpr shape minutes = text | integer;
inline constexpr shape disk_tier = one_of("low medium high ultra best none");

inline constexpr shape idle_test = one_of("jobs_and_ssh jobs none");
inline constexpr field autostop_keys[] = {{"idle_minutes", count},
                                          {"down", boolean},
                                          {"wait_for", idle_test},
                                          {"hook", text},
                                          {"hook_timeout", positive}};
inline constexpr shape autostop = record(autostop_keys) | minutes | boolean;

inline constexpr shape exit_code = within(integer, 0, 255);
inline constexpr shape strategy = one_of("EAGER_NEXT_REGION FAILOVER none");
inline constexpr field recovery_keys[] = {{"strategy", strategy},
                                          {"max_restarts_on_errors", count},
                                          {"recover_on_exit_codes", exit_code | list_of(exit_code)}};

inline constexpr field tpu_keys[] = {{"runtime_version tpu_name", text},
                                     {"tpu_vm gcp_queued_resource", boolean}};
inline constexpr shape port = text | integer;
inline constexpr shape accelerator_count = number | nothing;

inline constexpr field alternative_keys[] = {
    {"infra region zone instance_type priority_class", text},
    {"cloud", one_of(ALOFT_COMPUTE_CLOUDS " k8s")},
    {"accelerators gpus", map_of(accelerator_count) | text | texts},
    {"accelerator_args", record(tpu_keys)},
    {"cpus memory local_disk estimated_runtime", text | number},
    {"use_spot", boolean},
    {"disk_size ephemeral_storage", size},
    {"disk_tier", disk_tier},
    {"network_tier", one_of("standard best")},
    {"ports", port | list_of(port)},
    {"labels", text_map},
    {"image_id", text_map | text},
    {"autostop", autostop},
    {"job_recovery", record(recovery_keys) | strategy},
    {"priority", within(integer, -1000, 1000)},
    {"max_hourly_cost", measure},
    {"volumes", list_of(any_map)},
    {"_no_missing_accel_warnings _is_image_managed _requires_fuse", boolean},
    {"_docker_login_config _cluster_config_overrides", any_map}};
inline constexpr shape alternative = record(alternative_keys);
inline constexpr field choice_keys[] = {{"any_of ordered", list_of(alternative)}};
inline constexpr shape resources = extend(alternative, choice_keys);

inline constexpr field mount_keys[] = {{"read_only", boolean}, {"hf_mount_args", texts}};
inline constexpr field cache_keys[] = {{"transfers", positive},
                                       {"vfs_read_chunk_streams", count},
                                       {"buffer_size vfs_cache_max_size vfs_cache_max_age vfs_read_ahead "
                                        "vfs_read_chunk_size vfs_write_back",
                                        text},
                                       {"read_only", boolean}};
inline constexpr field bucket_config_keys[] = {{"mount", record(mount_keys)},
                                               {"mount_cached", record(cache_keys)},
                                               {"disk_size", size},
                                               {"disk_tier", disk_tier},
                                               {"storage_type attach_mode", text}};
inline constexpr field bucket_keys[] = {
    {"name _bucket_sub_path", text},
    {"source", text | texts},
    {"store", one_of("s3 gcs azure r2 ibm oci nebius coreweave vastdata hf volume")},
    {"mode", one_of("MOUNT COPY MOUNT_CACHED")},
    {"persistent _is_sky_managed _force_delete", boolean},
    {"type", one_of("MODEL_CHECKPOINT_RO MODEL_CHECKPOINT_RW DATASET_RO DATASET_RW")},
    {"config", record(bucket_config_keys)}};
inline constexpr shape file_mount = record(bucket_keys) | text;

inline constexpr field volume_config_keys[] = {
    {"namespace storage_class_name host_path", text},
    {"access_mode", exactly_one_of("ReadWriteOnce ReadWriteOncePod ReadWriteMany ReadOnlyMany")},
    {"cleanup_on_deletion", boolean}};
inline constexpr field volume_keys[] = {
    {"name infra resource_name", text},
    {"type", exactly_one_of("k8s-pvc k8s-hostpath runpod-network-volume")},
    {"size", size},
    {"labels", text_map},
    {"use_existing", boolean},
    {"config", record(volume_config_keys)}};
inline constexpr shape volume_file = record(volume_keys, "name type");
inline constexpr field volume_mount_keys[] = {{"sub_path host_path", text},
                                              {"mode", exactly_one_of("ro rw")}};
inline constexpr shape volume_mount = extend(volume_file, volume_mount_keys) | text;

inline constexpr field probe_keys[] = {
    {"path", text},
    {"initial_delay_seconds timeout_seconds endpoint_probe_interval_seconds "
     "consecutive_failure_threshold_timeout",
     measure},
    {"post_data", any_map | text},
    {"headers", text_map}};
inline constexpr field replica_keys[] = {
    {"min_replicas max_replicas num_overprovision base_ondemand_fallback_replicas", count},
    {"target_qps_per_replica", map_of(measure) | measure},
    {"upscale_delay_seconds downscale_delay_seconds", measure},
    {"dynamic_ondemand_fallback", boolean},
    {"spot_placer", one_of("dynamic_fallback")}};
inline constexpr field pool_keys[] = {{"workers min_workers max_workers", count},
                                      {"queue_length_threshold", positive},
                                      {"upscale_delay_seconds downscale_delay_seconds", measure}};
inline constexpr field tls_keys[] = {{"keyfile certfile", text}};
inline constexpr field balancer_keys[] = {{"stream_timeout_seconds", measure}};
inline constexpr field service_keys[] = {
    {"readiness_probe", record(probe_keys, "path") | text},
    {"ports", within(integer, 1, 65535)},
    {"tls", record(tls_keys, "keyfile certfile")},
    {"load_balancing_policy", one_of("least_load round_robin instance_aware_least_load")},
    {"load_balancer", record(balancer_keys)},
    {"replicas workers", count},
    {"replica_policy", record(replica_keys, "min_replicas")},
    {"pool", record(pool_keys) | boolean}};

inline constexpr field git_keys[] = {{"url ref", text}};
inline constexpr field secret_keys[] = {{"mount_path", text}};
inline constexpr shape secret_options = record(secret_keys) | nothing;
inline constexpr shape managed_secret = map_of(secret_options) | text;
inline constexpr field experimental_keys[] = {{"config_overrides", any_map}};

inline constexpr field task_keys[] = {{"name setup run event_callback", text},
                                      {"num_nodes", within(integer, 1, 1024)},
                                      {"resources", resources},
                                      {"envs config file_mounts_mapping _metadata", any_map},
                                      {"secrets", any_map | texts},
                                      {"managed_secrets", list_of(managed_secret)},
                                      {"workdir", record(git_keys, "url") | text},
                                      {"file_mounts", map_of(file_mount)},
                                      {"volumes", map_of(volume_mount)},
                                      {"volume_mounts", list_of(any_map)},
                                      {"experimental", record(experimental_keys)},
                                      {"service", record(service_keys)},
                                      {"pool", record(pool_keys)},
                                      {"inputs outputs", map_of(measure)},
                                      {"api_server_access", boolean},
                                      {"_user_specified_yaml", text}};
inline constexpr shape task = record(task_keys);

inline constexpr shape delay = text | count;
inline constexpr field header_keys[] = {{"name", text},
                                        {"execution", exactly_one_of("serial parallel")},
                                        {"primary_tasks", texts},
                                        {"termination_delay", map_of(delay) | delay}};
inline constexpr shape header = record(header_keys);

} // namespace aloft::schema
