#include "core/base/text.hpp"
#include "core/task/loading.hpp"

namespace aloft::testing {
namespace {

using namespace std::chrono_literals;

resources resources_of(std::string_view keys, flag_values flags = {}) {
  const auto loaded = task_of("resources: {" + std::string{keys} + "}", std::move(flags));
  REQUIRE(loaded.alternatives.size() == 1);
  return loaded.alternatives.front();
}

/// `any: aws L4:1, gcp T4:1`.
std::string choices_of(std::string_view keys, flag_values flags = {}) {
  const auto loaded = task_of("resources: {" + std::string{keys} + "}", std::move(flags));
  strings choices;
  for (const auto& one : loaded.alternatives)
    choices.push_back(to_string(one.place) + (one.accelerators ? " " + to_string(*one.accelerators) : ""));
  return (loaded.ordered ? "ordered: " : "any: ") + join(choices, ", ");
}

TEST_CASE("an empty file is a task that asks for nothing") {
  for (const auto* text : {"", "---\n", "name:\nresources:\nenvs:\nsecrets:\nfile_mounts:\nconfig:\n"}) {
    const auto loaded = task_of(text);
    CHECK(loaded.alternatives == std::vector<resources>(1));
    CHECK(loaded.num_nodes == 1);
    CHECK_FALSE(loaded.name);
    CHECK(loaded.findings.empty());
  }
}

TEST_CASE("places, accelerators and alternatives") {
  constexpr text_case cases[] = {
      {"infra: AWS/*/us-east-1a", "any: aws/*/us-east-1a"},
      {"infra: '*/us-east-1'", "any: */us-east-1"},
      {"infra: 'k8s/arn:aws:eks:cluster/a/b'", "any: kubernetes/arn:aws:eks:cluster/a/b"},
      {"infra: local", "any: local"},
      {"cloud: GCP, region: r, zone: z", "any: gcp/r/z"},
      {"accelerators: L4", "any: * L4:1"},
      {"gpus: 'L4:0.5'", "any: * L4:0.5"},
      {"accelerators: {L4: 2}", "any: * L4:2"},
      {"accelerators: TPU-v6e-8", "any: * tpu-v6e-8:1"},
      {"accelerators: [H100:8, A100:8]", "ordered: * H100:8, * A100:8"},
      {"accelerators: {H100:8, A100: 4, T4}", "any: * H100:8, * A100:4, * T4:1"},
      {"accelerators: [80GB, 40gb+:4, NVIDIA:1TB, amd:192GB:8]",
       "ordered: * 80GB:1, * 40GB+:4, * nvidia:1024GB:1, * amd:192GB:8"},
      {"gpus: L4, ordered: [{infra: aws}, {infra: gcp, accelerators: T4}]", "ordered: aws L4:1, gcp T4:1"},
      {"gpus: {L4, T4}, any_of: [{cloud: aws}, {cloud: gcp, gpus: null}]", "any: aws L4:1, aws T4:1, gcp"}};
  for (const auto& [given, expected] : cases)
    CHECK(choices_of(given) == expected);

  const auto labelled = task_of("resources: {labels: {a: x, b: x}, any_of: [{labels: {b: y}}, {cpus: 1}]}");
  CHECK(labelled.alternatives[0].labels == variables{{"a", "x"}, {"b", "y"}});
  CHECK(labelled.alternatives[1].labels == variables{{"a", "x"}, {"b", "x"}});
}

TEST_CASE("sizes, ports and the other resources") {
  CHECK(resources_of("cpus: 0.5").cpus == amount{0.5});
  CHECK(resources_of("cpus: 4+").cpus == amount{4, bound::at_least});
  CHECK(resources_of("memory: 512mb").memory_gib == amount{0.5});
  CHECK(resources_of("memory: 32Gi+").memory_gib == amount{32, bound::at_least});
  CHECK(resources_of("memory: 2x").memory_gib == amount{2, bound::per_cpu});
  CHECK(resources_of("disk_size: 1TB").disk_size_gib == 1024);
  CHECK(resources_of("ephemeral_storage: 50").ephemeral_storage_gib == 50);
  CHECK(resources_of("use_spot: no").use_spot == false);
  CHECK(resources_of("ports: [9005-9020, 80, '9000-9010', 81]").ports ==
        std::vector<port_range>{{80, 81}, {9000, 9020}});
  CHECK(resources_of("disk_tier: Best").disk_tier == disk_class::best);
  CHECK(resources_of("image_id: 'docker:a:1'").image_ids == variables{{"", "docker:a:1"}});
  CHECK(resources_of("image_id: {r: ami-1}").image_ids == variables{{"r", "ami-1"}});
  CHECK(resources_of("local_disk: ssd").local_disk == local_disk_request{false, {100, bound::at_least}});
  CHECK(resources_of("local_disk: 500").local_disk == local_disk_request{true, {500}});
  CHECK(resources_of("accelerator_args: {tpu_vm: off}").tpu == tpu_options{.tpu_vm = false});
  CHECK(
      resources_of("job_recovery: {strategy: failover, max_restarts_on_errors: 2, recover_on_exit_codes: 3}")
          .job_recovery == recovery_policy{recovery_strategy::failover, 2, {3}});
  CHECK_FALSE(resources_of("job_recovery: none").job_recovery);
  CHECK(resources_of("autostop: true").autostop == autostop_request{});
  CHECK(resources_of("autostop: off").autostop == autostop_request{false});
  CHECK(resources_of("autostop: 2H").autostop == autostop_request{true, 120min});
  CHECK(resources_of("autostop: {idle_minutes: 0, down: yes, wait_for: jobs}").autostop ==
        autostop_request{true, 1min, true, idle_test::jobs});
}

TEST_CASE("flags override every alternative") {
  CHECK(choices_of("gpus: [L4, T4]", {{"gpus", "H100:2"}}) == "any: * H100:2");
  CHECK(choices_of("gpus: L4", {{"gpus", "None"}}) == "any: *");
  CHECK(choices_of("any_of: [{infra: aws/r}, {cloud: gcp}]", {{"infra", "k8s"}}) == "any: kubernetes");
  CHECK(choices_of("infra: aws/r/z", {{"region", "q"}, {"zone", "none"}}) == "any: aws/q");
  CHECK(resources_of("use_spot: yes", {{"use-spot", "false"}}).use_spot == false);
  CHECK(resources_of("ports: 1", {{"ports", "80,90-91"}}).ports ==
        std::vector<port_range>{{80, 80}, {90, 91}});
  CHECK(resources_of("priority: 1", {{"priority", "-5"}}).priority == -5);
  CHECK(resources_of("autostop: 5", {{"down", "true"}}).autostop == autostop_request{true, 5min, true});
  CHECK(resources_of("autostop: no", {{"idle-minutes-to-autostop", "7"}, {"wait-for", "none"}}).autostop ==
        autostop_request{true, 7min, false, idle_test::none});
  CHECK_FALSE(resources_of("", {{"down", "false"}}).autostop);

  const auto renamed = task_of("name: a\nworkdir: {url: u, ref: r}",
                               {{"name", "123"}, {"num-nodes", "010"}, {"git-ref", "v2"}});
  CHECK(renamed.name == "123");
  CHECK(renamed.num_nodes == 10);
  CHECK(std::get<git_source>(renamed.workdir).ref == "v2");
  CHECK(renamed.envs == variables{{"GIT_URL", "u"}});

  const auto command = must(load_task(registered_rules(), {.command = "echo 'a: b'"}, purpose::launch)).task;
  CHECK(command.name == "sky-cmd");
  CHECK(command.run == "echo 'a: b'");
}

TEST_CASE("an error that a flag causes names the flag") {
  const std::pair<flag_values, std::string_view> cases[] = {
      {{{"gpu", "L4"}}, "unknown task flag \"--gpu\""},
      {{{"gpus", "L4:x"}}, "--gpus: the count in \"L4:x\" must be a number above 0, up to 65536"},
      {{{"num-nodes", "two"}}, "--num-nodes: \"two\" is not a whole number"},
      {{{"num-nodes", "0"}}, "--num-nodes: num_nodes must be from 1 to 1024"},
      {{{"memory", "16G"}}, "--memory: memory cannot be \"16G\""},
      {{{"disk-tier", "fast"}}, "--disk-tier: disk_tier cannot be \"fast\""},
      {{{"name", "a b"}}, "--name: \"a b\" cannot name a task"},
      {{{"git-ref", "main"}}, "--git-ref: the task has no repository"},
      {{{"git-url", "--bare"}}, "--git-url: workdir.url cannot start with \"-\""},
      {{{"infra", "aws"}, {"zone", "z"}}, "--infra cannot be used with --zone"}};
  for (const auto& [flags, expected] : cases)
    CHECK(error_of(load_task(registered_rules(), input_of("", flags), purpose::launch)) == expected);
}

TEST_CASE("a mistake in a file is refused with its place") {
  const auto misspelt =
      load_task(registered_rules(), {.file = {"train.yaml", "name: a\n\nresources:\n  acelerators: L4\n"}},
                purpose::launch);
  CHECK(error_of(misspelt) == "train.yaml:4:3: unknown key \"acelerators\" in resources");
  CHECK(load_task(registered_rules(), input_of("num_nodes: '2'"), purpose::launch).error().hint ==
        "remove the quotes");
  CHECK(load_task(registered_rules(), input_of("run: true"), purpose::launch).error().hint ==
        "put the value in quotes");
  CHECK(misspelt.error().hint == "did you mean \"accelerators\"?");

  constexpr text_case cases[] = {
      {"echo hi", "1:1: a task must be a map of keys, such as resources and run"},
      {"run: [a]", "1:6: run must be a string"},
      {"run: \"a\\0\"", "1:6: run holds a NUL byte"},
      {"name: a---b", "1:7: \"a---b\" cannot name a task"},
      {"num_nodes: 1025", "1:12: num_nodes must be from 1 to 1024"},
      {"resources: {spot_recovery: a}", "1:13: unknown key \"spot_recovery\" in resources"},
      {"resources: {infra: asw}", "1:20: unknown cloud in \"asw\""},
      {"resources: {infra: aws//z}", "1:20: \"aws//z\" is not a place"},
      {"resources: {infra: aws, any_of: [{zone: z}]}", "1:35: zone cannot be used with infra"},
      {"resources: {cpus: 4x}", "1:19: cpus cannot be \"4x\""},
      {"resources: {cpus: .nan}", "1:19: resources.cpus must be finite"},
      {"resources: {memory: 16GiB}", "1:21: memory cannot be \"16GiB\""},
      {"resources: {disk_size: 1500MB}",
       "1:24: disk_size must come to a whole number of GB, and \"1500MB\" does not"},
      {"resources: {gpus: L4:1.5}", "1:19: the count in \"L4:1.5\" must be whole, or less than 1"},
      {"resources: {gpus: L4, accelerators: T4}", "1:13: gpus and accelerators are the same key"},
      {"resources: {ports: 70000}", "1:20: ports cannot be \"70000\""},
      {"resources: {autostop: 30s}", "1:23: autostop cannot be \"30s\""},
      {"resources: {any_of: [], ordered: []}", "1:25: resources cannot have both any_of and ordered"},
      {"resources: {gpus: {a, b}, ordered: [{}]}", "1:19: several accelerators cannot be used with ordered"},
      {"resources: {any_of: [{any_of: []}]}", "1:23: unknown key \"any_of\" in resources.any_of[0]"},
      {"resources: {any_of: [{autostop: 1}, {}]}", "1:37: the alternatives differ in autostop"},
      {"envs: {1A: b}", "1:8: \"1A\" cannot name a variable"},
      {"envs: {A: }", "1:8: envs.A has no value"},
      {"envs: {A: \"\\0\"}", "1:11: the value of A holds a NUL byte"},
      {"envs: {SKYPILOT_DOCKER_USERNAME: a, SKYPILOT_DOCKER_PASSWORD: b}",
       "1:8: a login to a registry also needs SKYPILOT_DOCKER_SERVER"},
      {"file_mounts: {/a/: b}", "1:15: \"/a/\" ends in \"/\""},
      {"file_mounts: {/a: \"b\\0\"}", "1:19: file_mounts holds a NUL byte"},
      {"file_mounts: {~/a/../../b: c}", "1:15: the target \"~/a/../../b\" holds \"..\""},
      {"file_mounts: {/.: c}", "1:15: the target \"/.\" names no file or directory"},
      {"file_mounts: {a: b, ~/sky_workdir/./a: c}",
       "1:21: the target \"~/sky_workdir/./a\" is also another mount's"},
      {"workdir: .\nfile_mounts: {.: a}", "2:15: the target \".\" is where workdir goes"},
      {"file_mounts: {/a: 'ftp://b'}", "1:19: the source's URL is not a bucket's"},
      {"file_mounts: {/a: {source: ./b}}", "1:15: the bucket at \"/a\" needs a name"},
      {"file_mounts: {/a: {name: b, source: 's3://b'}}",
       "1:26: a bucket whose source is a URL cannot have a name"},
      {"volumes: {/a: {sub_path: b}}", "1:11: the volume at \"/a\" needs a name or a size"},
      {"service: {}\npool: {}", "2:1: a task cannot have both service and pool"},
      {"service: {replica_policy: {max_replicas: 1}}",
       "1:27: service.replica_policy needs the key \"min_replicas\""},
      {"config: {kubernetes: {namespace: a}}", "1:23: a task's config cannot set kubernetes.namespace"},
      {"run: a\n---\nrun: b", "3:1: the file holds 2 tasks, and this command takes one"}};
  for (const auto& [given, expected] : cases)
    CHECK(error_of(load_task(registered_rules(), input_of(std::string{given}), purpose::launch)) ==
          "t.yaml:" + std::string{expected});
}

TEST_CASE("variables are printed as Python would, overridden, and then substituted once") {
  auto input = input_of(R"(
envs: {A: yes, B: 3.10, C: 010, D: "", E: [a, 1], DIR: file, NEXT: $DIR, NEEDED: , HIDDEN: env}
secrets: {HIDDEN: secret}
workdir: ./$DIR
file_mounts:
  ~//${DIR}/./x: $NEXT/$UNKNOWN/${DIR:-a}/$HIDDEN$
run: echo $DIR)");
  input.envs = {{"DIR", "flag"}, {"NEEDED", "\xff\n"}};
  const auto loaded = must(load_task(registered_rules(), input, purpose::launch)).task;
  CHECK(loaded.envs == variables{{"A", "True"},
                                 {"B", "3.1"},
                                 {"C", "8"},
                                 {"D", ""},
                                 {"E", "['a', 1]"},
                                 {"DIR", "flag"},
                                 {"NEXT", "$DIR"},
                                 {"NEEDED", "\xff\n"}});
  CHECK(loaded.secrets == variables{{"HIDDEN", "secret"}});
  CHECK(std::get<std::string>(loaded.workdir) == "./flag");
  REQUIRE(loaded.local_mounts.size() == 1);
  CHECK(loaded.local_mounts[0].target == "~/flag/x");
  CHECK(loaded.local_mounts[0].source == "$DIR/$UNKNOWN/${DIR:-a}/secret$");
  CHECK(loaded.run == "echo $DIR");
}

TEST_CASE("no error shows a secret") {
  for (const auto* text :
       {"file_mounts: {/a: {name: b, store: $S}}", "file_mounts: {/$S/..: b}", "file_mounts: {/a: $S/}",
        "file_mounts: {/$S: {$S: 1}}", "file_mounts: {/a: '$S://b'}", "volumes: {/a: {size: $S}}",
        "secrets: {T:marker}", "secrets: [T=marker]", "secrets: T=marker", "secrets: {T: *marker}",
        "secrets: {T: !marker a}", "secrets: {T: \"marker\\0\"}", "secrets:\n  T: a\nmarker"}) {
    CAPTURE(text);
    auto input = input_of(text);
    input.secrets = {{"S", "marker"}};
    const auto outcome = load_task(registered_rules(), input, purpose::launch);
    REQUIRE_FALSE(outcome);
    CHECK_THAT(outcome.error().message + outcome.error().hint, !Catch::Contains("marker"));
  }
  const auto cloned = task_of("secrets: {S: marker}\nworkdir: {url: 'https://$S@host/r'}");
  CHECK(cloned.envs.empty());
  CHECK(cloned.secrets.at("GIT_URL") == "https://marker@host/r");
  CHECK(cloned.secrets_in_paths.empty());
}

TEST_CASE("a secret that becomes part of a name draws a notice") {
  const auto notices = [](const std::string& section) {
    return lines_of(task_of(section + ": {A: x}\nfile_mounts: {/data/$A: s3://b}").findings);
  };
  CHECK(notices("envs").empty());
  CHECK_THAT(notices("secrets").at(0), Catch::Contains("the provider will show it"));
}

TEST_CASE("the secrets in a task's paths are known, and can be kept out of a text") {
  const auto parts = task_of(R"(
secrets: {URL: "s3://bucket/bucket-path", SHORT: ab, UNUSED: cannot}
file_mounts: {/data/$SHORT: $URL})")
                         .secrets_in_paths;
  std::string text = "cannot grab bucket-path of s3://bucket, at s3://bucket/bucket-path";
  conceal(text, parts);
  CHECK(text == "cannot grab *** of s3://***, at ***");
  CHECK(holds_any("my-bucket", parts));
  CHECK(!holds_any("/data/ab", parts));
}

TEST_CASE("what a task may hold is bounded") {
  const auto error_for = [](task_input input) {
    return error_of(load_task(registered_rules(), input, purpose::launch));
  };
  std::string mounts = "file_mounts:\n";
  for (int i = 0; i < 4096; ++i)
    mounts += "  /m" + std::to_string(i) + ": a\n";
  CHECK(error_for(input_of(mounts)) == "no error");
  CHECK_THAT(error_for(input_of(mounts + "  /more: a")), Catch::Contains("more than 4096 entries"));
  CHECK_THAT(error_for(input_of("", {{"name", std::string(1025, 'a')}})),
             Catch::Contains("more than 1024 characters"));

  auto large = input_of("");
  for (int i = 0; i < 21; ++i)
    large.envs["V" + std::to_string(i)] = std::string(100'000, 'x');
  CHECK_THAT(error_for(large), Catch::Contains("more than 2 MiB in all"));

  std::string entries = "resources:\n  any_of:\n";
  std::string ports = "1";
  for (int i = 0; i < 1000; ++i) {
    entries += "  - {}\n";
    for (int j = 0; j < 100; ++j)
      ports += ",1";
  }
  CHECK_THAT(error_for(input_of(entries, {{"ports", ports}})), Catch::Contains("too many alternatives"));
}

TEST_CASE("env files") {
  CHECK(
      must(parse_env_file({".env",
                           "\xef\xbb\xbf# note\r\nA=1\r\n\r\nexport B = two words # note\nC='$A \\n' # note\n"
                           "D=\"x\\n\\\"y\nz\"\nE=\nF=a#b=c\nG=${A}$A${Z}"})) == variables{{"A", "1"},
                                                                                           {"B", "two words"},
                                                                                           {"C", "$A \\n"},
                                                                                           {"D", "x\n\"y\nz"},
                                                                                           {"E", ""},
                                                                                           {"F", "a#b=c"},
                                                                                           {"G", "1$A${Z}"}});
  CHECK(error_of(parse_env_file({".env", "A='1\n2'\nmarker\n"})) == ".env:3:1: the line has no \"=\"");
  CHECK(error_of(parse_env_file({".env", "a b=1"})) == ".env:1:1: the variable's name is not valid");
  CHECK(error_of(parse_env_file({".env", "A=\"marker\n"})) ==
        ".env:1:1: the value of A does not end with its closing quote");
}

TEST_CASE("storage, services and hooks become typed values") {
  const auto loaded = task_of(R"(
envs: {RUN: r1}
secrets: [secrets:A]
managed_secrets: [{B: {mount_path: /b}}]
file_mounts:
  /weights: s3://models/v2
  /data: {source: "gs://data", mode: copy}
  /ckpt: {name: c-$RUN, source: [a, b], store: S3, persistent: no, config: {mount: {read_only: yes}}}
  /disk: {store: volume, name: d, config: {disk_size: 1TB}}
volumes: {/v: {name: vol, sub_path: $RUN}, /e: {size: 50Gi}}
inputs: {"s3://in": 1.5}
service:
  readiness_probe: {path: /health, post_data: {model: $RUN}}
  replica_policy: {min_replicas: 1, max_replicas: 3, target_qps_per_replica: 2.5}
config: {hooks: [{run: save, events: [down]}]})");
  CHECK(loaded.stored_secrets.at(0).name == "A");
  CHECK(loaded.stored_secrets.at(1).mount_path == "/b");
  CHECK(loaded.url_mounts.at(0).url == "s3://models/v2");
  CHECK(loaded.bucket_mounts.at(0).mode == bucket_mode::copy);
  const auto& created = loaded.bucket_mounts.at(1);
  CHECK(created.name == "c-r1");
  CHECK(created.local_sources == strings{"a", "b"});
  CHECK(created.store == bucket_store::s3);
  CHECK((created.read_only && !created.persistent));
  CHECK(loaded.disk_mounts.at(0).size_gib == 1024);
  CHECK(loaded.volume_mounts.at(0).sub_path == "r1");
  CHECK(loaded.volume_mounts.at(1).ephemeral.value().size_gib == 50);
  CHECK(loaded.inputs.value().size_gib == 1.5);
  CHECK(loaded.service.value().probe.post_data == R"({"model":"r1"})");
  CHECK(loaded.service->replicas.most == 3);
  CHECK(loaded.service->target_qps_per_replica.at("") == 2.5);
  CHECK((loaded.hooks.at(0).on_down && !loaded.hooks.at(0).on_stop));
  CHECK(task_of("pool: {workers: 4}").pool.value().workers.most == 4);
}

TEST_CASE("an estimated runtime is in minutes, or has a unit") {
  const auto load = [](std::string_view value) {
    return load_task(registered_rules(),
                     input_of("resources: {estimated_runtime: " + std::string{value} + "}"), purpose::launch);
  };
  for (const auto* text : {"90", "90m", "1.5h", "1.5 H", "5400s"})
    CHECK(must(load(text)).task.alternatives.at(0).estimated_runtime == std::chrono::minutes{90});
  for (const auto* text : {"0", "-1h", "1h30m", "h", "1e9w", "nanh"})
    CHECK_THAT(error_of(load(text)), Catch::Contains("estimated_runtime cannot be"));
  CHECK(task_of("resources: {any_of: [{estimated_runtime: 2h}, {cpus: 1}]}").findings.size() == 1);
}

TEST_CASE("what aloft cannot do is never dropped in silence") {
  constexpr text_case cases[] = {
      {"file_mounts: {/a: {name: b}, /c: 's3://d'}", ""},
      {"volumes: {/a: {host_path: /b}}", "blocks"},
      {"resources: {local_disk: nvme}", "blocks"},
      {"managed_secrets: [a]", "blocks"},
      {"secrets: {'secrets:A': }", "blocks"},
      {"config: {hooks: [{run: a}]}", "blocks"},
      {"experimental: {config_overrides: {hooks: [{run: a}]}}", "blocks"},
      {"resources: {priority_class: a, gpus: [a, b]}", "notice"},
      {"resources: {accelerator_args: {}}", "notice"},
      {"service: {replicas: 2}", "notice"},
      {"resources: {ports: 80, network_tier: best}\nvolumes: {/a: b}", ""},
      {"resources: {autostop: 5, disk_tier: low, network_tier: standard, use_spot: yes, disk_size: 9}", ""}};
  for (const auto& [given, expected] : cases) {
    CAPTURE(given);
    const auto lines = lines_of(must(validate_file(registered_rules(), input_of(std::string{given}))));
    CHECK(lines.size() == (expected.empty() ? 0 : 1));
    CHECK(join(lines, "").substr(0, 6) == expected);
  }
}

TEST_CASE("what only some commands act on draws a notice from the others") {
  const auto [text, use] =
      GENERATE(table<std::string, purpose>({{"resources: {job_recovery: FAILOVER}", purpose::managed},
                                            {"event_callback: a", purpose::managed},
                                            {"outputs: {a: 1}", purpose::managed},
                                            {"pool: {}", purpose::worker}}));
  CAPTURE(text);
  for (const auto other : {purpose::launch, purpose::managed, purpose::worker, purpose::validate})
    CHECK(must(notices_of(must(load_task(registered_rules(), input_of(text), other)))).size() ==
          (other == use || other == purpose::validate ? 0 : 1));
}

TEST_CASE("exec takes no setup or mounts, and they do not block it") {
  const auto loaded = must(
      load_task(registered_rules(),
                input_of("setup: a\nrun: b\nfile_mounts: {/a: b, /c: {name: d}}\nresources: {autostop: 5}"),
                purpose::exec));
  CHECK_FALSE(loaded.task.setup);
  CHECK(loaded.task.local_mounts.empty());
  CHECK(loaded.task.run == "b");
  CHECK(must(notices_of(loaded)).empty());
}

TEST_CASE("validate judges a file whose required variables are unset") {
  CHECK(lines_of(must(validate_file(registered_rules(),
                                    input_of("envs: {S: }\nfile_mounts: {/a: {source: $S, store: $S}}")))) ==
        strings{"notice t.yaml:1:8: envs.S has no value"});
}

TEST_CASE("a pipeline says that it ignores --infra") {
  const auto input = input_of("run: a\n---\nrun: b\n", {{"infra", "local"}});
  const auto chain = must(load_pipeline(registered_rules(), input, purpose::launch));
  CHECK_THAT(lines_of(chain.findings).back(), Catch::Contains("--infra is ignored"));
}

TEST_CASE("pipelines and job groups") {
  auto input = input_of("name: p\n---\nrun: a\n---\n---\nname: own\n---\nrun: c\n", {{"gpus", "L4"}});
  input.envs = {{"A", "1"}};
  const auto chain = must(load_pipeline(registered_rules(), input, purpose::launch));
  REQUIRE(chain.tasks.size() == 3);
  CHECK(chain.tasks[0].task.name == "p-0");
  CHECK(chain.tasks[1].task.name == "own");
  CHECK(chain.tasks[2].task.envs == input.envs);
  CHECK_FALSE(chain.tasks[2].task.alternatives[0].accelerators);
  CHECK(lines_of(chain.findings) == strings{"notice t.yaml: flags that describe one task, such as --gpus, "
                                            "are ignored, because the file holds several"});
  CHECK(chain.parents == std::vector<std::vector<size_t>>{{}, {0}, {1}});
  CHECK(task_of("name: p\n---\nrun: a").name == "p");

  const std::string header = "name: g\nexecution: parallel\nprimary_tasks: [a]\ntermination_delay: 2m\n---\n";
  const auto group =
      must(load_pipeline(registered_rules(), input_of(header + "name: a\n---\nname: b"), purpose::launch));
  CHECK(group.parallel);
  CHECK(group.termination_delays.at("default") == 120s);
  CHECK(error_of(validate_file(registered_rules(), input_of(header + "name: a\n---\nname: a"))) ==
        "t.yaml:8:7: two tasks of the job group are named \"a\"");
  CHECK(error_of(validate_file(registered_rules(), input_of(header + "name: b"))) ==
        "t.yaml:3:17: the job group has no task named \"a\"");
}

} // namespace
} // namespace aloft::testing
