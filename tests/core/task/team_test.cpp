#include "core/config/team.hpp"

#include "core/base/text.hpp"
#include "core/config/editing.hpp"
#include "core/config/workspaces.hpp"
#include "core/task/loading.hpp"
#include "core/yaml/parse.hpp"

namespace aloft::testing {
namespace {

using Catch::Contains;

yaml::node tree_of(std::string text) {
  return must(yaml::parse_document({"d.yaml", std::move(text)}));
}

config_editor editor_of(std::string text) {
  return must(config_editor::open({"d.yaml", std::move(text)}));
}

std::string with(std::string text, std::string_view piece, std::string_view replacement) {
  REQUIRE(text.contains(piece));
  replace_all(text, piece, replacement);
  return text;
}

TEST_CASE("a workspace's settings beat the daemon's, and only in that workspace") {
  const std::string daemon = R"(
aws: {profile: main, vpc_name: shared}
kubernetes:
  allowed_contexts: [a, b]
  pod_config: {from: daemon}
  context_configs: {b: {namespace: general}}
workspaces:
  team:
    aws: {profile: theirs}
    gcp: {disabled: yes}
    kubernetes: {allowed_contexts: [b], namespace: theirs, pod_config: {from: workspace}})";
  const auto team = config_of(daemon, "active_workspace: team");
  CHECK(team.workspace == "team");
  CHECK(team.section("aws") == R"({"profile":"theirs","vpc_name":"shared"})");
  CHECK(team.allowed_contexts == strings{"b"});
  CHECK(team.kubernetes("b").namespace_name == "theirs");
  CHECK(team.kubernetes("b").pod_configs.size() == 2);
  CHECK(team.disabled_in_workspace.contains("gcp"));
  CHECK(team.privileged_keys.empty());

  const auto usual = config_of(daemon, "");
  CHECK(usual.workspace == "default");
  CHECK(usual.kubernetes("b").namespace_name == "general");
  CHECK_FALSE(usual.disabled_in_workspace.contains("gcp"));

  const auto sly = config_of(daemon,
                             "active_workspace: team\naws: {profile: main}\n"
                             "workspaces: {team: {gcp: {disabled: no}}}");
  CHECK(sly.privileged_keys == strings{"aws.profile"});
  CHECK(sly.disabled_in_workspace.contains("gcp"));
}

TEST_CASE("nothing of the daemon's own leads out of a workspace") {
  const std::string daemon = R"(
kubernetes: {context_configs: {prod: {quota: {queue: main}}}}
nebius: {tenant_id: ours, region_configs: {north: {project_id: ours}}}
workspaces:
  interns: {kubernetes: {kueue: {local_queue_name: interns}}, nebius: {tenant_id: theirs}})";
  const auto sly = config_of(daemon,
                             "active_workspace: interns\n"
                             "kubernetes: {context_configs: {prod: {quota: {queue: main}}}}");
  CHECK(sly.privileged_keys == strings{"kubernetes.kueue.local_queue_name"});
  CHECK(sly.section("nebius") == R"({"tenant_id":"theirs"})");
}

TEST_CASE("users may set just what the daemon's file grants") {
  const std::string daemon = R"(
docker: {run_options: [--cap-drop=ALL]}
rbac:
  users_may_set:
    pod_config: [spec.tolerations, spec.containers.env]
    docker_options: ['--shm-size=*']
    identities: [trainer])";
  constexpr text_case cases[] = {
      {"kubernetes: {pod_config: {spec: {tolerations: [{key: a}], containers: [{env: [{name: A}]}]}}}", ""},
      {"kubernetes: {pod_config: {spec: {tolerations: [], hostPID: yes}}}", "kubernetes.pod_config"},
      {"kubernetes: {pod_config: {spec: {containers: [{env: []}, {image: x}]}}}", "kubernetes.pod_config"},
      {"kubernetes: {pod_config: {spec: {containers: []}}}", "kubernetes.pod_config"},
      {"kubernetes: {context_configs: {a: {pod_config: {spec: {volumes: }}}}}", "kubernetes.pod_config"},
      {"kubernetes: {remote_identity: trainer}\naws: {remote_identity: trainer}", ""},
      {"kubernetes: {remote_identity: admin}", "kubernetes.remote_identity"},
      {"docker: {run_options: [--cap-drop=ALL, --shm-size=8g]}", ""},
      {"docker: {run_options: [--shm-size=8g]}", "docker.run_options"},
      {"docker: {run_options: [--cap-drop=ALL, --shm-size=8g --privileged]}", "docker.run_options"},
      {"rbac: {users_may_set: {identities: [admin]}}\naws: {remote_identity: admin}", "aws.remote_identity"}};
  for (const auto& [given, expected] : cases) {
    CAPTURE(given);
    CHECK(join(config_of(daemon, std::string{given}).privileged_keys, " ") == expected);
  }
}

TEST_CASE("a user's own caps replace each user's, key by key") {
  const auto rules = must(read_team_settings(
      tree_of("budgets: {each_user: {gpus: 8, usd_per_hour: 5}, users: {ann: {gpus: 0}}}")));
  CHECK(rules.budgets.users.at("ann").gpus == 0);
  CHECK(rules.budgets.users.at("ann").usd_per_hour == 5);
}

TEST_CASE("only a listener on loopback may do without TLS") {
  for (const auto* address : {"127.0.0.1:1", "localhost:1", "[::1]:1", "127.8.0.3:0"})
    CHECK(read_team_settings(tree_of("daemon: {listen: " + json_string(address) + "}")));
  for (const auto* address : {"0.0.0.0:1", "[::]:1", "10.0.0.1:1", "127.0.0.1.example.com:1"})
    CHECK_THAT(error_of(read_team_settings(tree_of("daemon: {listen: " + json_string(address) + "}"))),
               Contains("needs TLS"));
  for (const auto* address : {"8420", ":8420", "127.0.0.1", "127.0.0.1:70000"})
    CHECK_THAT(error_of(read_team_settings(tree_of("daemon: {listen: " + json_string(address) + "}"))),
               Contains("not ADDRESS:PORT"));
}

const std::string with_secrets = R"(# Ask the platform team.
events:
  webhook: {url: "https://hooks.example/T0KEN", secret: hunter2}
workspaces:
  old: {private: yes}

# The bastion.
aws: {ssh_proxy_command: ssh bastion, vpc_name: a}
)";

TEST_CASE("an edited config keeps its comments and its hidden secrets") {
  const auto editor = editor_of(with_secrets);
  CHECK_THAT(editor.shown_text(), Contains("# The bastion.") && !Contains("hunter2") && !Contains("T0KEN"));
  CHECK(editor.read_only_keys() == strings{"aws.ssh_proxy_command", "events.webhook.url"});
  CHECK(must(editor.with_text(with(editor.shown_text(), "vpc_name: a", "vpc_name: b"))) ==
        with(with_secrets, "vpc_name: a", "vpc_name: b"));
  CHECK(must(editor.with_workspace("new", tree_of(R"({"allowed_users": ["ann", "no"]})"))) ==
        with(with_secrets, "  old: {private: yes}\n",
             "  old:\n    private: true\n  new:\n    allowed_users: [ann, \"no\"]\n"));
}

TEST_CASE("a secret is hidden however it is spelt") {
  for (const auto* spelling : {R"("hun\x74er2")", "|\n      hunter2\n      and more", "'it''s hunter2'"}) {
    const auto text = std::string{"events:\n  webhook:\n    secret: "} + spelling + '\n';
    const auto editor = editor_of(text);
    CHECK_THAT(editor.shown_text(), !Contains("er2"));
    CHECK(same_value(tree_of(must(editor.with_text(editor.shown_text()))), tree_of(text)));
  }
}

TEST_CASE("no edit shows a secret, or names a program") {
  const auto editor = editor_of(with_secrets);
  const auto& shown = editor.shown_text();
  CHECK_THAT(error_of(editor.with_text(with(shown, "vpc_name: a", "vpc_name: hidden-secret-2"))),
             Contains("stands for no secret"));
  for (const auto* hideout : {"# hidden-secret-2", "db: &hidden-secret-2 t", "db: hidden-secret-2\ndb: t"})
    CHECK_THAT(must(editor.with_text(with(shown, "secret: hidden-secret-2", "secret: t") + hideout)),
               !Contains("hunter2"));
  for (const auto& text :
       {with(shown, "ssh bastion", "reboot"), with(shown, "ssh_proxy_command: ssh bastion,", ""),
        shown + "storage: {rclone: /tmp/x}", shown + "gcp: {endpoint: 'http://x'}"})
    CHECK_THAT(error_of(editor.with_text(text)), Contains("cannot be changed from here"));
}

} // namespace
} // namespace aloft::testing
