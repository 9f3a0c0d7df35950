#include <mutex>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "io/loopback_server.hpp"
#include "os/files.hpp"
#include "provision/kubernetes/pod_planner.hpp"
#include "support/temporary_directory.hpp"

namespace aloft::kubernetes {
namespace {

using Catch::Contains;
using nlohmann::json;
using testing::peer;
using testing::seen_request;

constexpr auto holder =
    R"({"metadata":{"name":"p","uid":"u"},"status":{"phase":"Running"},"spec":{"nodeName":"n",)"
    R"("containers":[{"resources":{"requests":{"nvidia.com/gpu":"8"}}}]}})";

std::string node_with_gpus(bool is_cordoned = false) {
  auto node = R"({"metadata":{"name":"n"},"status":{"conditions":[{"type":"Ready","status":"True"}],
                  "allocatable":{"cpu":"8","memory":"8G","nvidia.com/gpu":"8"}}})"_json;
  const auto plain = json::parse(build_pods({.node_names = {"n"}}, "me", {}).value().pods.at(0));
  node["metadata"]["labels"] = plain["spec"]["nodeSelector"];
  node["metadata"]["labels"]["skypilot.co/accelerator"] = "h100";
  node["spec"]["unschedulable"] = is_cordoned;
  return node.dump();
}

/// One node whose GPUs are all held. Its watches never report, so the index keeps what it first listed.
class lagging_cluster {
public:
  lagging_cluster() {
    REQUIRE(os::replace_file(root_ / "config",
                             fmt::format("contexts: [{{name: lab, context: {{cluster: c, user: u}}}}]\n"
                                         "clusters: [{{name: c, cluster: {{server: '{}'}}}}]\n"
                                         "users: [{{name: u, user: {{token: t}}}}]\n",
                                         server_.url()),
                             os::durability::cached));
  }

  /// The items of a listing; nothing forbids it.
  void set(const std::string& path, std::optional<std::string> items) {
    const std::lock_guard lock{mutex_};
    listings_[path] = std::move(items);
  }

  void die() {
    const std::lock_guard lock{mutex_};
    is_dead_ = true;
  }

  std::set<std::string> asked_while_dead() {
    const std::lock_guard lock{mutex_};
    return asked_while_dead_;
  }

  size_t calls() {
    const std::lock_guard lock{mutex_};
    return calls_;
  }

  result<pod_specs> specify() { return testing::finish(loop_, planner_.specify(request)); }
  std::string refusal() {
    const auto specs = specify();
    return specs ? "" : specs.error().message;
  }
  json metadata() { return json::parse(specify().value().pods.at(0))["metadata"]; }

  static constexpr auto nodes = "/api/v1/nodes";
  static constexpr auto all_pods = "/api/v1/pods";
  static constexpr auto own_pods = "/api/v1/namespaces/team/pods";
  static constexpr auto classes = "/apis/scheduling.k8s.io/v1/priorityclasses";

  create_request request{
      .cluster_id = {"c"},
      .token = {"c-2"},
      .offer = {.cpus = 1, .memory_gib = 1, .accelerator = "H100", .accelerator_count = 1, .image = "i"},
      .node_names = {"n"}};

private:
  void serve(peer& client, const seen_request& seen) {
    if (seen.line.contains("watch=")) {
      client.begin_stream();
      return client.wait_for_hang_up();
    }
    const std::lock_guard lock{mutex_};
    ++calls_;
    if (is_dead_) {
      asked_while_dead_.insert(seen.line.substr(0, seen.line.find('?')));
      return client.reply(502, "gone");
    }
    if (seen.line.starts_with("POST") && seen.line.ends_with("dryRun=All"))
      return client.reply(201, seen.body);
    if (const auto& items = listings_[std::string{split(split(seen.line, ' ').at(1), '?').at(0)}])
      client.reply(200, fmt::format(R"({{"metadata":{{"resourceVersion":"1"}},"items":[{}]}})", *items));
    else
      client.reply(403, R"({"kind":"Status","reason":"Forbidden","message":"no","code":403})");
  }

  testing::temporary_directory root_;
  std::mutex mutex_;
  size_t calls_ = 0;
  bool is_dead_ = false;
  std::set<std::string> asked_while_dead_;
  std::map<std::string, std::optional<std::string>> listings_{
      {nodes, node_with_gpus()}, {all_pods, holder}, {own_pods, ""}, {classes, R"({"value":1000})"}};
  testing::loopback_server server_{[this](peer& client, const seen_request& seen) { serve(client, seen); }};
  io::event_loop loop_;
  std::shared_ptr<api> api_ =
      std::make_shared<api>(loop_, std::make_shared<io::http::client>(loop_),
                            std::make_shared<kubeconfig_cache>(loop_, kubeconfig_sources{{root_ / "config"}}),
                            account{"kubernetes", "lab", "team"});
  live_index index_{loop_, api_};
  pod_planner planner_{*api_, index_, "me"};
};

TEST_CASE_METHOD(lagging_cluster, "a launch is not refused on counts that the index has yet to correct") {
  CHECK_THAT(refusal(), Contains("too few H100 GPUs are free"));
  set(all_pods, "");
  CHECK(refusal() == "");
}

TEST_CASE_METHOD(lagging_cluster, "a launch is not refused for a node that the index has yet to hear of") {
  set(nodes, "");
  set(all_pods, "");
  CHECK_THAT(refusal(), Contains("no node has H100 GPUs"));
  set(nodes, node_with_gpus());
  CHECK(refusal() == "");
}

TEST_CASE_METHOD(lagging_cluster, "a repeated create is not refused for the room that its own pod holds") {
  json own;
  own["metadata"]["labels"][token_label] = request.token.text;
  set(own_pods, own.dump());
  request.num_nodes = 2;
  CHECK(refusal() == "");
}

TEST_CASE_METHOD(lagging_cluster, "a pod of an earlier attempt may yield its room, but no other model") {
  set(own_pods, holder);
  CHECK(refusal() == "");
  request.offer.accelerator = "A100";
  CHECK_THAT(refusal(), Contains("no node has A100 GPUs"));
}

TEST_CASE_METHOD(lagging_cluster, "what may not be listed is left to the scheduler") {
  set(GENERATE(nodes, all_pods, classes), std::nullopt);
  CHECK(refusal() == "");
}

TEST_CASE_METHOD(lagging_cluster, "only the index waits for a server that is dead") {
  die();
  CHECK_THAT(refusal(), Contains("502"));
  CHECK(asked_while_dead() == std::set<std::string>{"GET /api/v1/nodes"});
}

TEST_CASE_METHOD(lagging_cluster, "a launch that fits asks the server nothing once the index is warm") {
  request.offer.accelerator.clear();
  CHECK(refusal() == "");
  const auto before = calls();
  CHECK(refusal() == "");
  CHECK(calls() == before);
}

TEST_CASE_METHOD(lagging_cluster, "a set timeout waits for what is busy or unavailable, and says for what") {
  const auto [is_cordoned, lack] =
      GENERATE(table<bool, std::string>({{false, "too few H100 GPUs are free"}, {true, "n (cordoned)"}}));
  set(nodes, node_with_gpus(is_cordoned));
  request.offer.patience_is_firm = true;
  request.offer.patience = 600s;
  CHECK_THAT(metadata()["annotations"][lack_annotation].get<std::string>(), Contains(lack));
  request.offer.patience = 0s;
  CHECK_THAT(refusal(), Contains(lack));
}

TEST_CASE_METHOD(lagging_cluster, "only an autoscaler or a queue makes a launch wait for what no node has") {
  set(nodes, node_with_gpus(GENERATE(false, true)));
  auto& wanted = request.offer;
  wanted.patience_is_firm = true;
  wanted.patience.reset();
  SECTION("a model") {
    wanted.accelerator = "A100";
  }
  SECTION("GPUs") {
    wanted.accelerator_count = 9;
  }
  SECTION("CPUs") {
    wanted.cpus = 9;
  }
  SECTION("memory") {
    wanted.memory_gib = 9;
  }
  SECTION("nodes") {
    wanted.accelerator_count = 8;
    request.node_names = {"a", "b"};
    request.num_nodes = 2;
  }
  const auto refused = specify();
  REQUIRE(!refused);
  CHECK_THAT(refused.error().hint, Contains("set kubernetes.autoscaler"));
  wanted.details = write_details({.autoscaler = autoscaler_kind::generic});
  CHECK(refusal() == "");
  wanted.details = write_details({.queue = "q"});
  CHECK(refusal() == "");
}

TEST_CASE_METHOD(lagging_cluster, "a replacement joins its peers' group only while one of them lives") {
  request.offer.details = write_details({.queue = "q"});
  request.num_nodes = 3;
  const auto [phase, group, size] = GENERATE(table<std::string, std::string, std::string>({
      {"Running", "aloft-c-1", "3"},
      {"Failed", "aloft-c-2", "1"},
  }));
  json peer_pod;
  peer_pod["metadata"]["labels"][group_label] = "aloft-c-1";
  peer_pod["metadata"]["annotations"][group_size_annotation] = "3";
  peer_pod["status"]["phase"] = phase;
  set(own_pods, peer_pod.dump());
  CHECK(metadata()["labels"][group_label] == group);
  CHECK(metadata()["annotations"][group_size_annotation] == size);
}

} // namespace
} // namespace aloft::kubernetes
