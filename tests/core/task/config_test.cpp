#include "core/base/text.hpp"
#include "core/config/load.hpp"
#include "core/config/rulebook.hpp"
#include "core/task/loading.hpp"

namespace aloft::testing {
namespace {

strings texts_of(const std::vector<raw_json>& values) {
  strings texts;
  for (const auto& value : values)
    texts.push_back(value.text);
  return texts;
}

TEST_CASE("many small layers cannot add up to a huge one") {
  const source_file layer{"c.yaml", R"(kubernetes: {pod_config: {
    a: &a [1, 1, 1, 1, 1, 1, 1, 1, 1, 1], b: &b [*a, *a, *a, *a, *a, *a, *a, *a, *a, *a],
    c: &c [*b, *b, *b, *b, *b, *b, *b, *b, *b, *b], d: [*c, *c, *c, *c, *c, *c, *c, *c, *c, *c]}})"};
  CHECK(error_of(load_config(registered_rules(), {}, {layer, layer})) == "no error");
  CHECK_THAT(error_of(load_config(registered_rules(), {}, std::vector(60, layer))),
             Catch::Contains("values in all"));
}

TEST_CASE("the daemon's settings are read") {
  const auto settings = config_of(R"(
daemon: {admins: [ann], log_level: DEBUG, cancel_grace_seconds: 2, disk_reserve_mib: 0, upload_quota_mib: 3,
         log_quota_mib: 4, max_clusters: 5, requests_per_second: 6, user_log_quota_mib: 7}
allowed_clouds: [Kubernetes, local]
catalog: {update: no}
kubernetes: {allowed_contexts: [a, b]}
aws: {endpoint: "http://127.0.0.1:1"})");
  CHECK(settings.daemon.admins == strings{"ann"});
  CHECK(settings.daemon.log_level == "debug");
  CHECK(settings.daemon.cancel_grace.count() == 2);
  CHECK(settings.daemon.disk_reserve_mib == 0);
  CHECK(settings.daemon.upload_quota_mib == 3);
  CHECK(settings.daemon.log_quota_mib == 4);
  CHECK(settings.daemon.max_clusters == 5);
  CHECK(settings.daemon.requests_per_second == 6);
  CHECK(settings.daemon.user_log_quota_mib == 7);
  CHECK(settings.allowed_clouds == strings{"kubernetes", "local"});
  CHECK(settings.allowed_contexts == strings{"a", "b"});
  CHECK_FALSE(settings.catalog.update);
  CHECK(settings.endpoints.at("aws") == "http://127.0.0.1:1");
  CHECK(config_of("kubernetes: {allowed_contexts: all}").all_contexts);
  CHECK(config_of("").daemon.cancel_grace.count() == 30);
}

TEST_CASE("layers apply from the daemon's file to --config") {
  auto input = input_of("config: {kubernetes: {provision_timeout: 3, pod_config: {from: task}}}");
  input.config_files = {{"c.yaml", "kubernetes: {namespace: client, pod_config: {from: client}}"}};
  const source_file daemon{"d.yaml", R"(
kubernetes:
  namespace: daemon
  default_image: base
  provision_timeout: 1
  pod_config: {from: daemon}
  remote_identity: {"gpu-*": trainer, "*": other}
  context_configs:
    gpu-1: {namespace: own, provision_timeout: 2, pod_config: {from: context}})"};
  const auto settings = must(load_task(registered_rules(), input, purpose::launch, daemon)).config;
  const auto own = settings.kubernetes("gpu-1");
  CHECK(own.namespace_name == "own");
  CHECK(own.default_image == "base");
  CHECK(own.remote_identity == "trainer");
  CHECK(own.provision_timeout == std::chrono::seconds{3});
  CHECK(texts_of(own.pod_configs) == strings{R"({"from":"daemon"})", R"({"from":"client"})",
                                             R"({"from":"context"})", R"({"from":"task"})"});
  CHECK(settings.kubernetes("cpu").namespace_name == "client");
  CHECK(settings.kubernetes("cpu").remote_identity == "other");
  CHECK(settings.privileged_keys == strings{"kubernetes.namespace", "kubernetes.pod_config"});

  input.config_overrides = {
      must(config_assignment(registered_rules(), "kubernetes.provision_timeout=-1")),
      must(config_assignment(registered_rules(), "kubernetes.custom_metadata.labels={a: b=c}"))};
  const auto overridden =
      must(load_task(registered_rules(), input, purpose::launch, daemon)).config.kubernetes("gpu-1");
  CHECK(overridden.provision_timeout == std::chrono::seconds{-1});
  CHECK(texts_of(overridden.custom_metadata) == strings{R"({"labels":{"a":"b=c"}})"});
}

TEST_CASE("a file that both the daemon and its client read applies once") {
  const std::string text = "allowed_clouds: [local]\nkubernetes: {pod_config: {a: [1]}}";
  const auto settings = config_of(text, text);
  CHECK(settings.kubernetes("any").pod_configs.size() == 1);
  CHECK(settings.privileged_keys.empty());
  CHECK(settings.findings.empty());
}

TEST_CASE("anyone may shape their cluster, but it takes an admin to choose its network") {
  const auto settings = config_of("", "gcp: {enable_gvnic: true, placement_policy: compact, vpc_name: a}");
  CHECK(settings.privileged_keys == strings{"gcp.vpc_name"});
}

TEST_CASE("it takes an admin to escape the daemon's queue, limits or way of opening ports") {
  const auto keys = [](const std::string& daemon, const std::string& client) {
    return config_of("kubernetes: " + daemon, "kubernetes: " + client).privileged_keys;
  };
  const strings queue{"kubernetes.kueue.local_queue_name"};
  const std::string general = "{kueue: {local_queue_name: a}}";
  const std::string by_context = "{context_configs: {x: {quota: {queue: a}}}}";
  CHECK(keys(general, "{kueue: {local_queue_name: ''}}") == queue);
  CHECK(keys(general, "{context_configs: {x: {quota: {queue: b}}}}") == queue);
  CHECK(keys(by_context, "{quota: {queue: b}}") == queue);
  CHECK(keys("{ports: podip, set_pod_resource_limits: true}",
             "{ports: loadbalancer, set_pod_resource_limits: false}") ==
        strings{"kubernetes.set_pod_resource_limits", "kubernetes.ports"});
  CHECK(keys(general, "{quota: {queue: a}, kueue: {admission_timeout: 5}, ports: podip}").empty());
  CHECK(keys(by_context, "{context_configs: {y: {quota: {queue: b}}}}").empty());
}

TEST_CASE("a client cannot change what the daemon decides") {
  const auto settings =
      config_of("allowed_clouds: [kubernetes]\ndaemon: {admins: [ann]}",
                "allowed_clouds: [kubernetes]\ndaemon: {admins: [bob]}\n"
                "kubernetes: {allowed_contexts: all}\naws: {endpoint: 'http://127.0.0.1:1'}");
  CHECK(settings.daemon.admins == strings{"ann"});
  CHECK_FALSE(settings.all_contexts);
  CHECK(settings.endpoints.empty());
  CHECK(lines_of(settings.findings) ==
        strings{
            "notice c.yaml:2:1: daemon is ignored here, because the daemon decides it",
            "notice c.yaml:3:14: kubernetes.allowed_contexts is ignored here, because the daemon decides it",
            "notice c.yaml:4:7: aws.endpoint is ignored here, because the daemon decides it"});

  const auto blocks = [](const config& merged) {
    return join(lines_of(merged.findings), "\n").contains("blocks ");
  };
  CHECK(blocks(config_of("admin_policy: a.B", "admin_policy:")));
  CHECK(blocks(config_of("admin_policy: a.B", "admin_policy: ''")));
  CHECK(blocks(config_of("", "api_server: {endpoint: 'https://sky.example'}")));
}

TEST_CASE("only the daemon's file sets the limits of jobs, the webhook and the storage settings") {
  const std::string text = R"(jobs: {max_launching: 1, max_running: 2, silence_seconds: 3}
events: {webhook: {url: "https://a", secret: s}, keep: 4}
storage: {long_lived_keys: yes, rclone: /r})";
  const auto own = config_of(text, "jobs: {max_running: 2}");
  CHECK(own.section("jobs") == R"({"max_launching":1,"max_running":2,"silence_seconds":3})");
  CHECK(own.section("events") == R"({"webhook":{"url":"https://a","secret":"s"},"keep":4})");
  CHECK(own.section("storage") == R"({"long_lived_keys":true,"rclone":"/r"})");
  CHECK(own.findings.empty());

  const auto theirs = config_of("", text);
  for (const auto* name : {"jobs", "events", "storage"})
    CHECK(theirs.section(name) == "{}");
  CHECK(theirs.findings.size() == 5);
  for (const auto& found : theirs.findings)
    CHECK(found.message.ends_with("is ignored here, because the daemon decides it"));
  CHECK(error_of(load_task(registered_rules(), input_of("config: {storage: {rclone: /r}}"),
                           purpose::launch)) == "t.yaml:1:20: a task's config cannot set storage.rclone");
}

TEST_CASE("settings that aloft does not act on are reported") {
  constexpr text_case cases[] = {
      {"admin_policy: a.B", "blocks d.yaml:1:1: aloft does not apply admin_policy"},
      {"kubernetes: {allowed_nodes: {ips: [10.0.0.1]}}",
       "blocks d.yaml:1:30: aloft does not apply kubernetes.allowed_nodes.ips"},
      {"kubernetes: {context_configs: {a: {enable_docker: yes}}}",
       "blocks d.yaml:1:36: aloft does not apply kubernetes.enable_docker yet"},
      {"kubernetes: {networking: nodeport}",
       "notice d.yaml:1:14: aloft does not act on kubernetes.networking"},
      {"kubernetes: {autoscaler: gke, kueue: {local_queue_name: q}, allowed_nodes: {names: [a]}}", ""},
      {"jobs: {controller: {resources: {cpus: 4+}}}",
       "notice d.yaml:1:1: aloft has no controllers, so it ignores the jobs and serve settings"},
      {"gcp: {vpc_name: a}\nibm: {endpoint: 'http://b'}",
       "notice d.yaml:2:1: aloft has no provider for ibm yet, and ignores the sections of such clouds"},
      {"active_workspace: default\nworkspaces: {default: {}, team: {private: yes}}", ""},
      {"kubernetes: {dws: {enabled: no, max_run_duration: 1h}, enable_docker: no, auto_mounts: []}", ""},
      {"kubernetes: {allowed_contexts: [a], context_configs: {b: {enable_docker: yes}}}", ""}};
  for (const auto& [given, expected] : cases) {
    CAPTURE(given);
    CHECK(join(lines_of(config_of(std::string{given}).findings), "\n") == expected);
  }
}

TEST_CASE("a context's settings for queues, autoscalers and nodes beat the general ones") {
  const auto merged = config_of(R"(
kubernetes:
  autoscaler: GKE
  kueue: {local_queue_name: all, admission_timeout: -1}
  dws: {enabled: yes, max_run_duration: 2h}
  set_pod_resource_limits: true
  allowed_nodes: {names: [a]}
  context_configs:
    b: {quota: {queue: own}, set_pod_resource_limits: false, allowed_nodes: {label_selector: {pool: x}}}
)");
  const auto general = merged.kubernetes("a");
  CHECK(general.autoscaler == autoscaler_kind::gke);
  CHECK(general.queue == "all");
  CHECK(general.admission_timeout == std::chrono::seconds{-1});
  CHECK(general.dws_max_run_duration == std::chrono::minutes{120});
  CHECK(general.limit_factor == 1.0);
  CHECK(general.nodes.value().names == std::vector<std::string>{"a"});
  const auto own = merged.kubernetes("b");
  CHECK(own.queue == "own");
  CHECK(own.limit_factor == 0.0);
  CHECK(own.nodes.value().names.empty());
  CHECK(own.nodes.value().labels.at("pool") == "x");
}

TEST_CASE("Kubernetes settings block only a launch that may land where they apply") {
  const source_file daemon{"d.yaml", "kubernetes: {context_configs: {a: {enable_docker: yes}}}"};
  const auto passes = [&](flag_values flags, purpose use) {
    return notices_of(must(load_task(registered_rules(), input_of("", std::move(flags)), use, daemon)))
        .has_value();
  };
  CHECK_FALSE(passes({}, purpose::launch));
  CHECK_FALSE(passes({{"infra", "k8s/a"}}, purpose::launch));
  CHECK(passes({{"infra", "k8s/b"}}, purpose::launch));
  CHECK(passes({{"infra", "local"}}, purpose::launch));
  CHECK(passes({}, purpose::exec));
}

TEST_CASE("files may say of a cloud what its rules allow, and nothing of one that is not registered") {
  static constexpr yaml::field keys[] = {{"colour network", yaml::text}};
  const rulebook rules{std::vector<cloud_rules>{{.name = "nimbus",
                                                 .section = yaml::extend(schema::any_cloud, keys),
                                                 .keys_for_tasks = "colour",
                                                 .keys_open_to_all = "colour",
                                                 .volumes = {.type = "nimbus-disk"}}}};
  const auto settings = must(load_config(rules, {}, {{"c.yaml", "nimbus: {colour: a, network: b}"}}));
  CHECK(settings.section("nimbus") == R"({"colour":"a","network":"b"})");
  CHECK(settings.privileged_keys == strings{"nimbus.network"});
  constexpr text_case cases[] = {
      {"resources: {infra: nimbus}\nconfig: {nimbus: {colour: a}}", "no error"},
      {"config: {nimbus: {network: a}}", "t.yaml:1:19: a task's config cannot set nimbus.network"},
      {"name: v\ntype: nimbus-disk\ninfra: k8s", "t.yaml:3:8: a volume of this type lives on nimbus"},
      {"resources: {infra: slurm}", "no error"},
      {"resources: {infra: aws}", "t.yaml:1:20: unknown cloud in \"aws\""}};
  for (const auto& [given, expected] : cases)
    CHECK(error_of(validate_file(rules, input_of(std::string{given}))) == expected);
}

TEST_CASE("a wrong setting is refused") {
  constexpr text_case cases[] = {
      {"kubernets: {}", "d.yaml:1:1: unknown key \"kubernets\" in the config"},
      {"aws:\n  vpc: a", "d.yaml:2:3: unknown key \"vpc\" in aws"},
      {"- a", "d.yaml:1:1: the config must be a map"},
      {"allowed_clouds: [asw]", "d.yaml:1:18: allowed_clouds[0] cannot be \"asw\""},
      {"daemon: {max_clusters: 0}", "d.yaml:1:24: daemon.max_clusters must be from 1 to 2147483647"},
      {"kubernetes: {namespace: A/b}", "d.yaml:1:25: \"A/b\" cannot be a namespace"},
      {"kubernetes: {custom_metadata: {name: a}}", "d.yaml:1:32: custom_metadata cannot set name"},
      {"kubernetes: {context_configs: {a: {allowed_contexts: all}}}",
       "d.yaml:1:36: unknown key \"allowed_contexts\" in kubernetes.context_configs.a"},
      {"gcp: {endpoint: host}", "d.yaml:1:17: gcp.endpoint must start with http:// or https://"},
      {"jobs: {max_running: 0}", "d.yaml:1:21: jobs.max_running must be from 1 to 2147483647"},
      {"serve: {max_running: 1}", "d.yaml:1:9: unknown key \"max_running\" in serve"},
      {"events: {webhook: {url: a}}", "d.yaml:1:25: events.webhook.url must start with http:// or https://"},
      {"hooks: []", "d.yaml:1:1: unknown key \"hooks\" in the config"}};
  for (const auto& [given, expected] : cases)
    CHECK(error_of(load_config(registered_rules(), {"d.yaml", std::string{given}})) == expected);
  CHECK(error_of(config_assignment(registered_rules(), "kubernetes.namespce=a")) ==
        "--config kubernetes.namespce: unknown key \"namespce\" in kubernetes");
  CHECK(error_of(config_assignment(registered_rules(), "a..b=c")) ==
        "--config: \"a..b\" is neither a file nor KEY=VALUE");
}

} // namespace
} // namespace aloft::testing
