#include <mutex>

#include <catch2/catch.hpp>

#include "io/loopback_server.hpp"
#include "os/files.hpp"
#include "provision/kubernetes/pods.hpp"
#include "support/temporary_directory.hpp"

namespace aloft::kubernetes {
namespace {

using Catch::Contains;
using testing::peer;
using testing::seen_request;
using texts = std::vector<std::string>;

void write_file(const std::string& path, std::string_view contents, mode_t mode = 0600) {
  REQUIRE(os::make_directories(os::parent_of(path)));
  REQUIRE(os::replace_file(path, contents, os::durability::cached, mode));
}

TEST_CASE("kubeconfigs merge with the first winning, and paths are relative to their own file") {
  const testing::temporary_directory root;
  write_file(root / "a/config", R"(
users: null
contexts: [{name: work, context: {cluster: prod, user: me, namespace: 2024}}]
clusters: [{name: prod, cluster: {server: first, certificate-authority: ca.pem, tls-server-name: api}}]
)");
  write_file(root / "b/config", R"(
current-context: work
clusters: [{name: prod, cluster: {server: second, insecure-skip-tls-verify: true}}]
users:
- name: me
  user: {client-key: /key.pem, tokenFile: token, as: her, exec: {command: bin/login, args: [--port, 80], env: null}}
)");
  write_file(root / "empty", "");
  const auto merged =
      load_kubeconfig({{root / "missing", root / "empty", root / "a/config", root / "b/config"}}).value();
  CHECK(merged.current_context == "work");
  CHECK(merged.contexts.at("work").namespace_name == "2024");
  const auto& cluster = merged.clusters.at("prod");
  CHECK(cluster.server == "first");
  CHECK(cluster.authorities.path == root / "a/ca.pem");
  CHECK(!cluster.skip_verification);
  const auto& user = merged.users.at("me");
  CHECK(user.key.path == "/key.pem");
  CHECK(user.token_file == root / "b/token");
  CHECK(user.impersonation.at(0).value == "her");
  CHECK(user.exec.value().arguments == texts{root / "b/bin/login", "--port", "80"});

  write_file(root / "broken", "a: [");
  CHECK_THAT(load_kubeconfig({{root / "broken"}}).error().message, Contains("broken"));
}

TEST_CASE("a pod's own account is the context when no other is current") {
  const testing::temporary_directory root;
  write_file(root / "token", "secret");
  write_file(root / "namespace", "home\n");
  const auto merged = load_kubeconfig({{}, root.path(), "server"}).value();
  const auto& context = merged.contexts.at(merged.current_context);
  CHECK(merged.current_context == "in-cluster");
  CHECK(context.namespace_name == "home");
  CHECK(merged.users.at(context.user).token_file == root / "token");
}

TEST_CASE("a server's fingerprint follows its address and authority, and keeps its stored form") {
  const auto fingerprint_of = [](kubeconfig::cluster entry) {
    return kubeconfig{.clusters = {{"c", std::move(entry)}}, .contexts = {{"lab", {"c"}}}}.server_fingerprint(
        "lab");
  };
  const auto first = fingerprint_of({"https://me:secret@a:6443", {"one"}});
  CHECK(first == "a:6443#38fd0784ea722d1a");
  CHECK(first == fingerprint_of({"https://me:secret@a:6443", {"one"}, "", "http://proxy"}));
  CHECK(first != fingerprint_of({"https://me:secret@a:6443", {"two"}}));
  CHECK(first != fingerprint_of({"https://me:secret@a:6443/other", {"one"}}));
  CHECK(fingerprint_of({"a", {"", "/one/ca.crt"}}) != fingerprint_of({"a", {"", "/two/ca.crt"}}));
}

std::string pod_json(std::string_view version, std::string_view status = "", std::string_view token = "tok",
                     std::string_view owner = "me") {
  return fmt::format(R"({{"metadata":{{"name":"n","uid":"u1","resourceVersion":"{}",)"
                     R"("labels":{{"aloft/owner":"{}","aloft/token":"{}"}}}},"status":{{{}}}}})",
                     version, owner, token, status);
}

std::string list_json(std::string_view items, std::string_view version = "1",
                      std::string_view next_page = "") {
  return fmt::format(R"({{"metadata":{{"resourceVersion":"{}","continue":"{}"}},"items":[{}]}})", version,
                     next_page, items);
}

std::string change_json(std::string_view type, std::string_view object) {
  return fmt::format("{{\"type\":\"{}\",\"object\":{}}}\n", type, object);
}

std::string status_json(std::string_view reason, std::string_view message, int code = 0) {
  return fmt::format(R"({{"kind":"Status","status":"Failure","reason":"{}","message":"{}","code":{}}})",
                     reason, message, code);
}

/// A provider whose API server answers each request with the next step of a script.
class scripted_cluster {
public:
  scripted_cluster() { set_user("{token: first}"); }

  void set_user(std::string_view user) {
    write_file(root / "config", fmt::format("contexts: [{{name: lab, context: {{cluster: c, user: u}}}}]\n"
                                            "clusters: [{{name: c, cluster: {{server: '{}/'}}}}]\n"
                                            "users: [{{name: u, user: {}}}]\n",
                                            server_.url(), user));
  }

  void then(testing::loopback_server::handler step) {
    const std::lock_guard lock{mutex_};
    script_.push_back(std::move(step));
  }

  void answer(int status, std::string body, std::string headers = "") {
    then([=](peer& client, const seen_request&) { client.reply(status, body, headers); });
  }

  void stream(std::string lines, bool ends) {
    then([=](peer& client, const seen_request&) {
      client.begin_stream();
      client.write(lines);
      ends ? client.hang_up() : client.wait_for_hang_up();
    });
  }

  std::vector<seen_request> seen() {
    const std::lock_guard lock{mutex_};
    return seen_;
  }

  template <class T>
  T finish(awaitable<T> work) {
    return testing::finish(loop_, std::move(work));
  }

  create_outcome create(std::string accelerator = "") {
    const offer planned{
        .cpus = 1, .accelerator = std::move(accelerator), .accelerator_count = 1, .image = "i"};
    return finish(pods().create({.token = {"tok"}, .offer = planned, .node_names = {"n"}}));
  }

  /// Watches until that many reports have come.
  std::vector<instance_news> watch(size_t count) {
    std::vector<instance_news> reports;
    const auto outcome = finish(pods().watch([&](instance_news news) {
      reports.push_back(std::move(news));
      if (reports.size() == count)
        pods().stop_watching();
    }));
    REQUIRE((outcome ? "" : outcome.error().message) == "");
    return reports;
  }

  provider& pods() { return *pods_; }

  testing::temporary_directory root;

private:
  void serve(peer& client, const seen_request& request) {
    // These come in no fixed order, and a namespace's editor may do without them.
    for (const auto* aside :
         {"GET /api/v1/nodes", "/runtimeclasses", "dryRun=All", "events?fieldSelector=involvedObject.kind"})
      if (request.line.contains(aside))
        return client.reply(403, status_json("Forbidden", "not for you"));
    std::unique_lock lock{mutex_};
    seen_.push_back(request);
    if (seen_.size() > script_.size())
      return client.reply(418, "off the script");
    const auto step = script_[seen_.size() - 1];
    lock.unlock();
    step(client, request);
  }

  std::mutex mutex_;
  std::vector<testing::loopback_server::handler> script_;
  std::vector<seen_request> seen_;
  testing::loopback_server server_{
      [this](peer& client, const seen_request& request) { serve(client, request); }};
  io::event_loop loop_;
  std::unique_ptr<provider> pods_ = open_pods(
      {loop_, "me"},
      std::make_unique<api>(loop_, std::make_shared<io::http::client>(loop_),
                            std::make_shared<kubeconfig_cache>(loop_, kubeconfig_sources{{root / "config"}}),
                            account{"kubernetes", "lab", "team"}));
};

TEST_CASE_METHOD(scripted_cluster, "credentials follow the kubeconfig, and a refused token is renewed") {
  answer(200, list_json(""));
  CHECK(finish(pods().list()));
  write_file(root / "login", R"(#!/bin/sh
echo "$KUBERNETES_EXEC_INFO" >>"$0.runs"
printf '{"status": {"token": "%s%d"}}' "$PREFIX" `wc -l <"$0.runs"`)",
             0700);
  set_user("{exec: {apiVersion: v1, command: ./login, env: [{name: PREFIX, value: t}]}}");
  answer(200, list_json(""));
  answer(401, status_json("Unauthorized", "Unauthorized"));
  answer(200, list_json(""));
  CHECK(finish(pods().list()));
  CHECK(finish(pods().list()));
  texts tokens;
  for (const auto& request : seen())
    tokens.push_back(request.header("Authorization"));
  CHECK(tokens == texts{"Bearer first", "Bearer t1", "Bearer t1", "Bearer t2"});
  CHECK_THAT(os::read_file(root / "login.runs").value(),
             Contains(R"("apiVersion":"v1","spec":{"interactive":false})"));
}

TEST_CASE_METHOD(scripted_cluster,
                 "missing credentials say what is missing, and never read as a missing pod") {
  set_user("{exec: {command: ./absent, installHint: get it}}");
  CHECK(finish(pods().list()).error().hint == "get it");
  set_user("{tokenFile: absent-token}");
  const auto why = finish(pods().terminate({.name = "n"})).error();
  CHECK(why.code == ec::forbidden);
  CHECK_THAT(why.message, Contains("absent-token"));
}

TEST_CASE_METHOD(scripted_cluster, "a token is renewed before it is sent, once it has expired") {
  write_file(root / "login", R"(#!/bin/sh
echo >>"$0.runs"
printf '{"status": {"token": "t%d", "expirationTimestamp": "2001-01-01T00:00:00Z"}}' `wc -l <"$0.runs"`)",
             0700);
  set_user("{exec: {command: ./login}}");
  for (const auto* token : {"Bearer t1", "Bearer t2"}) {
    answer(404, status_json("NotFound", "no such pod"));
    CHECK(finish(pods().terminate({.name = "n"})));
    CHECK(seen().back().header("Authorization") == token);
  }
}

TEST_CASE_METHOD(scripted_cluster, "Cloudflare's 403 is retried, and the API server's own refusals are not") {
  const auto [status, headers, body, requests, code] =
      GENERATE(table<int, std::string, std::string, size_t, ec>({
          {403, "Cf-Ray: 1\r\n", "<html>", 4, ec::unavailable},
          {403, "Server: CloudFlare\r\n", "error code: 1020", 4, ec::unavailable},
          {403, "Cf-Ray: 1\r\nAudit-Id: 2\r\n", status_json("Forbidden", "no"), 1, ec::forbidden},
          {403, "", status_json("Forbidden", "no"), 1, ec::forbidden},
          {401, "Cf-Ray: 1\r\n", status_json("Unauthorized", "no"), 1, ec::forbidden},
      }));
  for (int i = 0; i < 4; ++i)
    answer(status, body, headers + "Retry-After: 0\r\n");
  const bool is_exec = GENERATE(false, true);
  CHECK((is_exec ? finish(pods().execute({.name = "n"}, {"sh"})).error() : finish(pods().list()).error())
            .code == code);
  CHECK(seen().size() == requests);
}

TEST_CASE_METHOD(scripted_cluster, "a create outlasts throttling") {
  answer(429, status_json("TooManyRequests", "later"), "Retry-After: 0\r\n");
  answer(201, pod_json("1"));
  CHECK(create().instances == std::vector<instance>{{.name = "n", .token = {"tok"}, .id = "u1"}});
  CHECK(seen().at(1).line == "POST /api/v1/namespaces/team/pods?fieldValidation=Strict");
}

TEST_CASE_METHOD(scripted_cluster, "a refused create adopts the pod that bears its token, and no other") {
  const auto [status, message, code] = GENERATE(table<int, std::string, ec>({
      {409, "already exists", ec::conflict},
      {403, "exceeded quota: gpus", ec::quota_exceeded},
      {403, "cannot create pods", ec::forbidden},
      {422, "unknown field", ec::invalid},
  }));
  for (const auto* token : {"tok", "another"}) {
    answer(status, status_json("Refused", message));
    answer(200, pod_json("1", "", token));
  }
  CHECK(create().instances.size() == 1);
  const auto refused = create().error.value();
  CHECK(refused.code == code);
  CHECK(refused.message == message);
}

TEST_CASE_METHOD(scripted_cluster, "a create that may have acted stays unknown, whatever its retry is told") {
  answer(504, status_json("Timeout", "slow"), "Retry-After: 0\r\n");
  answer(403, status_json("Forbidden", "no"));
  answer(404, status_json("NotFound", "none"));
  CHECK(create().error.value().code == ec::outcome_unknown);
}

TEST_CASE_METHOD(scripted_cluster, "GPU pods launch without the right to list nodes") {
  answer(201, pod_json("1"));
  answer(201, pod_json("1"));
  CHECK(!create("H100").error);
  CHECK(!create("L4").error);
  CHECK_THAT(seen().at(0).body, Contains("NVIDIA-H100-80GB-HBM3") && !Contains("runtimeClassName"));
}

TEST_CASE_METHOD(scripted_cluster, "only the API server's own word completes a deletion") {
  answer(200, pod_json("1"));
  answer(200, R"({"metadata":{"deletionGracePeriodSeconds":30}})");
  CHECK(finish(pods().terminate({.name = "n"})) == deletion::under_way);
  CHECK_THAT(seen().at(1).body, Contains(R"("uid":"u1")") && !Contains("gracePeriod"));
  answer(404, "<html>no such route</html>");
  CHECK(finish(pods().terminate({.name = "n"})).error().code == ec::unavailable);
  answer(404, status_json("NotFound", "none"));
  CHECK(finish(pods().terminate({.name = "n"})) == deletion::complete);
  answer(200, pod_json("1", "", "tok", "someone-else"));
  CHECK(finish(pods().terminate({.name = "n"})) == deletion::complete);
  CHECK(seen().size() == 5);
}

TEST_CASE_METHOD(scripted_cluster, "a listing is whole or it fails") {
  answer(200, list_json(pod_json("1"), "1", "a+b"));
  answer(200, list_json(pod_json("1")));
  CHECK(finish(pods().list()).value().size() == 2);
  CHECK(seen().at(1).line ==
        "GET /api/v1/namespaces/team/pods?labelSelector=aloft%2Fowner%3Dme&limit=500&continue=a%2Bb");
  answer(200, list_json(pod_json("1"), "1", "more"));
  answer(200, "{}");
  CHECK(!finish(pods().list()));
}

TEST_CASE_METHOD(scripted_cluster,
                 "a watch resumes from its bookmark, and lists again when that has expired") {
  const auto* killed =
      R"("containerStatuses":[{"name":"ray-node","state":{"terminated":{"reason":"OOMKilled"}}}])";
  answer(200, list_json("", "5"));
  stream(change_json("ADDED", pod_json("6")) + change_json("MODIFIED", pod_json("7")) +
             change_json("BOOKMARK", R"({"metadata":{"resourceVersion":"9"}})"),
         true);
  stream(change_json("ERROR", status_json("Expired", "too old", 410)), false);
  answer(200, list_json(pod_json("20", killed), "20"));
  stream(change_json("DELETED", pod_json("21", killed)), false);
  const auto reports = watch(4);
  CHECK(reports.at(0).listed_at);
  CHECK(!reports.at(1).listed_at);
  CHECK(reports.at(1).instances.at(0).state == instance_state::starting);
  CHECK(reports.at(2).listed_at);
  CHECK(reports.at(3).instances.at(0).state == instance_state::gone);
  CHECK_THAT(reports.at(3).instances.at(0).reason, Contains("OOMKilled"));
  CHECK(seen().at(2).line.ends_with("resourceVersion=9"));
  CHECK(seen().at(4).line.ends_with("resourceVersion=20"));
}

TEST_CASE_METHOD(scripted_cluster, "a pull's error is found in the events, and outlives the pod") {
  const auto* backing_off =
      R"("containerStatuses":[{"name":"ray-node","state":{"waiting":{"reason":"ImagePullBackOff","message":"Back-off"}}}])";
  answer(200, list_json(pod_json("1", backing_off)));
  answer(200, list_json(R"({"reason":"Failed","message":"Failed to pull image: denied","eventTime":null},
                           {"reason":"BackOff","message":"Back-off"})"));
  stream(change_json("DELETED", pod_json("2", backing_off)), false);
  for (const auto& news : watch(2))
    CHECK(news.instances.at(0).reason == "ErrImagePull: Failed to pull image: denied");
}

TEST_CASE_METHOD(scripted_cluster, "a pull that backs off from a rate limit is waited for") {
  answer(
      200,
      list_json(pod_json(
          "1",
          R"("containerStatuses":[{"name":"ray-node","state":{"waiting":{"reason":"ImagePullBackOff"}}}])")));
  answer(200, list_json(R"({"reason":"Failed","message":"Failed to pull image: pull QPS exceeded"})"));
  CHECK(watch(1).at(0).instances.at(0).state == instance_state::starting);
}

TEST_CASE_METHOD(scripted_cluster, "a watch whose connection is cut resumes without a listing") {
  answer(200, list_json("", "5"));
  then([](peer& client, const seen_request&) {
    const auto change = change_json("ADDED", pod_json("6"));
    client.write(fmt::format("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{}\r\n",
                             change.size(), change));
    client.hang_up();
  });
  stream(change_json("DELETED", pod_json("7")), false);
  CHECK(watch(3).back().instances.at(0).state == instance_state::gone);
  CHECK(seen().at(2).line.contains("watch=true"));
}

TEST_CASE_METHOD(scripted_cluster, "a pod that was replaced under its deletion is not asked for again") {
  answer(200, pod_json("1"));
  answer(409, status_json("Conflict", "the UID in the precondition (u1) does not match the UID in record"));
  answer(200, pod_json("2", "", "tok", "someone-else"));
  CHECK(finish(pods().terminate({.name = "n"})) == deletion::complete);
}

TEST_CASE_METHOD(scripted_cluster, "a plugin is not run for a user who has a password") {
  set_user("{username: me, password: pw, exec: {command: ./absent}}");
  answer(200, list_json(""));
  CHECK(finish(pods().list()));
  CHECK(seen().at(0).header("Authorization") == "Basic bWU6cHc=");
}

TEST_CASE_METHOD(scripted_cluster, "a slow start is explained by its newest event") {
  answer(200, list_json(pod_json("1")));
  stream("", false);
  answer(200,
         list_json(R"({"reason":"FailedMount","message":"no secret","lastTimestamp":"2026-01-01T00:00:09Z"},
                           {"reason":"Pulled","message":"done","lastTimestamp":"2026-01-01T00:00:01Z"})"));
  CHECK(watch(2).at(1).instances.at(0).reason == "FailedMount: no secret");
}

TEST_CASE_METHOD(scripted_cluster, "exec keeps output apart from errors and the exit status") {
  then([](peer& client, const seen_request& request) {
    client.accept_websocket(request, "Sec-WebSocket-Protocol: v4.channel.k8s.io\r\n");
    auto input = client.read_frame().second;
    input.at(0) = '\1';
    for (const auto& message :
         texts{"\1", "\2oops\n", input, "\3" + status_json("NonZeroExitCode", "exit code 3")})
      client.write(peer::frame(0x82, message));
    client.hang_up();
  });
  const auto program = finish(pods().execute({.name = "n"}, {"sh", "-c", "a&b"})).value();
  CHECK(seen().at(0).line.ends_with("&command=sh&command=-c&command=a%26b"));
  CHECK(finish(program->write("input")));
  CHECK(finish(program->read()) == "input");
  CHECK(finish(program->read()) == "");
  CHECK(program->diagnostics() == "oops (exit code 3)");
  answer(404, status_json("NotFound", "no such pod"));
  CHECK(finish(pods().execute({.name = "n"}, {"sh"})).error().code == ec::not_found);
}

} // namespace
} // namespace aloft::kubernetes
