#include <condition_variable>
#include <deque>
#include <mutex>

#include <catch2/catch.hpp>

#include "io/loopback_server.hpp"
#include "os/files.hpp"
#include "provision/kubernetes/live_index.hpp"
#include "support/temporary_directory.hpp"

namespace aloft::kubernetes {
namespace {

using Catch::Contains;
using testing::peer;
using testing::seen_request;
using step = testing::loopback_server::handler;

std::string node_with(int gpus, int version = 1) {
  return fmt::format(R"({{"metadata":{{"name":"n","resourceVersion":"{}"}},"status":{{"allocatable":{{{}}},)"
                     R"("conditions":[{{"type":"Ready","status":"True"}}]}}}})",
                     version, gpus > 0 ? fmt::format(R"("nvidia.com/gpu":"{}")", gpus) : "");
}

/// It is named after the GPUs that it holds.
std::string pod_with(int gpus, int version = 1) {
  return fmt::format(
      R"({{"metadata":{{"name":"p{0}","uid":"u{0}","resourceVersion":"{1}"}},"spec":{{"nodeName":"n",)"
      R"("containers":[{{"resources":{{"requests":{{"nvidia.com/gpu":"{0}"}}}}}}]}},)"
      R"("status":{{"phase":"Running"}}}})",
      gpus, version);
}

std::string page_of(std::string_view items, std::string_view next_page = "") {
  return fmt::format(R"({{"metadata":{{"resourceVersion":"5","continue":"{}"}},"items":[{}]}})", next_page,
                     items);
}

std::string event_of(std::string_view type, std::string_view object) {
  return fmt::format("{{\"type\":\"{}\",\"object\":{}}}\n", type, object);
}

std::string status_of(std::string_view reason, int code) {
  return fmt::format(R"({{"kind":"Status","reason":"{0}","message":"{0}","code":{1}}})", reason, code);
}

step replying(int status, std::string body, std::string headers = "") {
  return [=](peer& client, const seen_request&) { client.reply(status, body, headers); };
}

awaitable<bool> pass(duration time) {
  co_await io::sleep_for(time);
  co_return true;
}

/// An index of one node with 8 GPUs, of which a pod holds 1. The routes of its server are `nodes`, `pods`,
/// `watch nodes` and `watch pods`.
class indexed_cluster {
public:
  indexed_cluster() {
    set_token("first");
    always("nodes", replying(200, page_of(node_with(8))));
    always("pods", replying(200, page_of(pod_with(1))));
    for (const std::string route : {"watch nodes", "watch pods"})
      always(route, [this, route](peer& client, const seen_request&) { relay(route, client); });
  }

  ~indexed_cluster() {
    const std::lock_guard lock{mutex_};
    is_closing_ = true;
    changed_.notify_all();
  }

  void set_token(std::string_view token) {
    REQUIRE(os::replace_file(root_ / "config",
                             fmt::format("contexts: [{{name: lab, context: {{cluster: c, user: u}}}}]\n"
                                         "clusters: [{{name: c, cluster: {{server: '{}'}}}}]\n"
                                         "users: [{{name: u, user: {{token: {}}}}}]\n",
                                         server_.url(), token),
                             os::durability::cached));
  }

  void always(const std::string& route, step answer) {
    const std::lock_guard lock{mutex_};
    routes_[route].usual = std::move(answer);
  }

  void once(const std::string& route, step answer) {
    const std::lock_guard lock{mutex_};
    routes_[route].next.push_back(std::move(answer));
  }

  /// On a watch. Nothing ends it.
  void send(const std::string& route, std::string bytes) {
    const std::lock_guard lock{mutex_};
    routes_[route].unsent.push_back(std::move(bytes));
    changed_.notify_all();
  }

  std::vector<seen_request> seen(const std::string& route) {
    const std::lock_guard lock{mutex_};
    return routes_[route].seen;
  }

  live_index& index() {
    if (!index_)
      index_.emplace(loop,
                     std::make_shared<api>(
                         loop, std::make_shared<io::http::client>(loop),
                         std::make_shared<kubeconfig_cache>(loop, kubeconfig_sources{{root_ / "config"}}),
                         account{"kubernetes", "lab", "team"}),
                     timing);
    return *index_;
  }

  /// How many GPUs are held, `unknown`, or the failure.
  awaitable<std::string> ask() {
    const auto ledger = co_await index().current(live_index::need::nodes_and_pods, limits);
    if (!ledger)
      co_return ledger.error().message;
    const auto usage = (*ledger)->usage_of("n", nvidia_resource);
    co_return usage ? std::to_string(usage->held) : "unknown";
  }

  std::string held() { return testing::finish(loop, ask()); }

  void run_until(const std::function<bool()>& done) {
    for (const auto deadline = std::chrono::steady_clock::now() + 60s; !done();
         testing::finish(loop, pass(2ms)))
      if (std::chrono::steady_clock::now() > deadline)
        FAIL("it never came to pass");
  }

  void await_requests(const std::string& route, size_t count) {
    run_until([&] { return seen(route).size() >= count; });
  }

  void await_held(const std::string& count) {
    run_until([&] { return held() == count; });
  }

  io::event_loop loop;
  /// No deadline passes unless a test wants it to.
  feed_timing timing{.watch_lifetime = 300s, .grace = 300s};
  forbearance limits{.silence = 60s, .second_chance = 0s};

private:
  struct route_state {
    step usual;
    std::deque<step> next;
    std::deque<std::string> unsent;
    std::vector<seen_request> seen;
  };

  void serve(peer& client, const seen_request& request) {
    std::unique_lock lock{mutex_};
    auto& route = routes_[fmt::format("{}{}", request.line.contains("watch=true") ? "watch " : "",
                                      request.line.starts_with("GET /api/v1/nodes") ? "nodes" : "pods")];
    route.seen.push_back(request);
    const auto answer = route.next.empty() ? route.usual : route.next.front();
    if (!route.next.empty())
      route.next.pop_front();
    changed_.notify_all();
    lock.unlock();
    answer(client, request);
  }

  void relay(const std::string& name, peer& client) {
    std::unique_lock lock{mutex_};
    auto& route = routes_[name];
    const auto is_over = [&, number = route.seen.size()] {
      return is_closing_ || route.seen.size() != number;
    };
    client.begin_stream();
    for (bool is_open = true; is_open;) {
      changed_.wait(lock, [&] { return is_over() || !route.unsent.empty(); });
      if (is_over())
        break;
      is_open = !route.unsent.front().empty() && client.write(route.unsent.front());
      route.unsent.pop_front();
    }
    client.hang_up();
  }

  testing::temporary_directory root_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, route_state> routes_;
  bool is_closing_ = false;
  testing::loopback_server server_{
      [this](peer& client, const seen_request& request) { serve(client, request); }};
  std::optional<live_index> index_;
};

awaitable<void> keep(awaitable<std::string> answer, std::vector<std::string>& answers) {
  auto text = co_await std::move(answer);
  answers.push_back(std::move(text));
}

TEST_CASE_METHOD(indexed_cluster, "100 callers share one listing, and a warm index calls no server") {
  std::vector<std::string> answers;
  for (int i = 0; i < 100; ++i)
    loop.spawn(keep(ask(), answers));
  run_until([&] { return answers.size() == 100; });
  CHECK(std::ranges::count(answers, "1") == 100);
  await_requests("watch nodes", 1);
  await_requests("watch pods", 1);
  CHECK(held() == "1");
  for (const auto* route : {"nodes", "pods", "watch nodes", "watch pods"})
    CHECK(seen(route).size() == 1);
  for (const auto* route : {"pods", "watch pods"})
    CHECK_THAT(percent_decode(seen(route).at(0).line).value(),
               Contains("fieldSelector=status.phase!=Succeeded,status.phase!=Failed"));
  CHECK(seen("pods").at(0).header("Accept-Encoding") == "gzip");
  CHECK(seen("watch pods").at(0).header("Accept-Encoding").empty());
}

TEST_CASE_METHOD(indexed_cluster,
                 "the index follows changes, resumes from a bookmark, and lists again after 410") {
  CHECK(held() == "1");
  send("watch pods", event_of("ADDED", pod_with(2, 6)));
  await_held("3");
  send("watch pods", event_of("DELETED", pod_with(1, 7)));
  await_held("2");
  // The event that the end cuts short is not taken, so it is asked for again.
  send("watch pods", event_of("BOOKMARK", R"({"metadata":{"resourceVersion":"9"}})") +
                         event_of("ADDED", pod_with(4, 10)).substr(0, 90));
  send("watch pods", "");
  await_requests("watch pods", 2);
  CHECK(seen("watch pods").at(0).line.ends_with("resourceVersion=5"));
  CHECK_THAT(seen("watch pods").at(1).line,
             Contains("allowWatchBookmarks=true") && Catch::EndsWith("Version=9"));
  CHECK(held() == "2");
  CHECK(seen("pods").size() == 1);

  always("pods", replying(200, page_of(pod_with(5))));
  send("watch pods", event_of("ERROR", status_of("Expired", 410)));
  await_requests("pods", 2);
  CHECK(held() == "5");
}

TEST_CASE_METHOD(indexed_cluster, "pages add up, and a listing whose continue expires is read again whole") {
  once("pods", replying(200, page_of(pod_with(2), "a+b")));
  SECTION("in time") {
    CHECK(held() == "3");
  }
  SECTION("too late") {
    once("pods", replying(410, status_of("Expired", 410)));
    CHECK(held() == "1");
    CHECK_THAT(seen("pods").at(2).line, !Contains("limit") && !Contains("continue"));
  }
  CHECK_THAT(seen("pods").at(1).line, Contains("limit=") && Catch::EndsWith("&continue=a%2Bb"));
}

TEST_CASE_METHOD(indexed_cluster, "a damaged listing is never a smaller count") {
  const auto whole = page_of(pod_with(1) + "," + pod_with(2));
  always("pods", replying(200, GENERATE_COPY(whole.substr(0, whole.find("p2")), std::string{"{}"},
                                             std::string{"<html>"}, page_of(pod_with(1), "for ever"))));
  CHECK(held() == "unknown");
  CHECK_THAT(index().pods_failure().value().message, Contains("cannot read the list of pods"));
  always("pods", replying(200, whole));
  await_held("3");
}

TEST_CASE_METHOD(indexed_cluster, "pods are listed only once a node has an accelerator") {
  always("nodes", replying(200, page_of(node_with(0))));
  CHECK(held() == "unknown");
  await_requests("watch nodes", 1);
  CHECK(seen("pods").empty());
  send("watch nodes", event_of("MODIFIED", node_with(8, 6)));
  await_held("1");
}

TEST_CASE_METHOD(indexed_cluster, "pods that need no listing are not said to have failed one") {
  always("nodes",
         replying(200, page_of(R"({"metadata":{"name":"n","labels":{"skypilot.co/accelerator":"h100"}}})")));
  const auto* ledger =
      testing::finish(loop, index().current(live_index::need::nodes_and_pods, limits)).value();
  CHECK_THAT(ledger->report("lab", {}).at(0).reason.value(),
             Contains("device plugin") && !Contains("listed"));
}

TEST_CASE_METHOD(indexed_cluster, "a missing right is remembered until the kubeconfig changes") {
  const std::string route = GENERATE("nodes", "pods");
  limits.second_chance = 60s;
  once(route, replying(403, status_of("Forbidden", 403)));
  for (int i = 0; i < 3; ++i)
    CHECK(held() == (route == "pods" ? "unknown" : "Forbidden"));
  CHECK(seen(route).size() == 1);
  set_token("second");
  CHECK(held() == "1");
}

TEST_CASE_METHOD(indexed_cluster, "a missing right is asked for again after a while") {
  timing.refusal_memory = 20ms;
  once("pods", replying(403, status_of("Forbidden", 403)));
  CHECK(held() == "unknown");
  await_held("1");
}

TEST_CASE_METHOD(indexed_cluster, "with no right to watch, each answer comes from a listing") {
  for (const auto* route : {"watch nodes", "watch pods"})
    always(route, replying(403, status_of("Forbidden", 403)));
  CHECK(held() == "1");
  always("pods", replying(200, page_of(pod_with(2))));
  await_held("2");
}

TEST_CASE_METHOD(indexed_cluster, "listings and watches outlast Cloudflare's refusals") {
  for (const auto* route : {"nodes", "pods", "watch pods"})
    once(route, replying(403, "<html>", "CF-RAY: 1\r\n"));
  CHECK(held() == "1");
  send("watch pods", event_of("ADDED", pod_with(2, 6)));
  await_held("3");
  CHECK(seen("pods").size() == 2);
}

TEST_CASE_METHOD(indexed_cluster, "a watch that goes silent is replaced by a new listing") {
  timing = {.watch_lifetime = 1s, .grace = 1s};
  CHECK(held() == "1");
  always("pods", replying(200, page_of(pod_with(2))));
  await_held("2");
}

TEST_CASE_METHOD(indexed_cluster,
                 "a server that dies is reported, not remembered, and is retried with no caller") {
  CHECK(held() == "1");
  await_requests("watch nodes", 1);
  always("nodes", replying(502, "gone"));
  once("watch nodes", replying(502, "gone"));
  send("watch nodes", "");
  await_requests("watch nodes", 2);
  CHECK_THAT(held(), Contains("context \"lab\"") && Contains("502"));

  always("nodes", replying(200, page_of(node_with(8))));
  await_requests("watch nodes", 3);
  CHECK(held() == "1");
}

TEST_CASE_METHOD(indexed_cluster, "a caller does not wait for a server that is known to fail") {
  always("nodes", replying(502, "gone"));
  CHECK_THAT(held(), Contains("502"));
  // Waiting would end in another message.
  always("nodes", [](peer& client, const seen_request&) { client.wait_for_hang_up(); });
  CHECK_THAT(held(), Contains("502"));
}

TEST_CASE_METHOD(indexed_cluster, "a launch gives a server that failed quickly a second chance") {
  limits.second_chance = 60s;
  always("nodes", replying(502, "gone"));
  CHECK_THAT(held(), Contains("502"));
  always("nodes", replying(200, page_of(node_with(8))));
  CHECK(held() == "1");
}

TEST_CASE_METHOD(indexed_cluster, "callers leave a server that hangs, and the request stays open") {
  limits.silence = 50ms;
  always("nodes", [](peer& client, const seen_request&) { client.wait_for_hang_up(); });
  CHECK_THAT(held(), Contains("has not answered"));
  await_requests("nodes", 1);
  CHECK_THAT(held(), Contains("has not answered"));
  CHECK(seen("nodes").size() == 1);
}

TEST_CASE_METHOD(indexed_cluster, "an index that nobody asks is emptied, and starts again when it is asked") {
  timing.disuse = 1s;
  const auto* ledger = testing::finish(loop, index().current(live_index::need::nodes, limits)).value();
  testing::finish(loop, pass(timing.disuse));
  send("watch nodes", "");
  run_until([&] { return ledger->nodes().empty(); });
  CHECK(testing::finish(loop, index().current(live_index::need::nodes, limits)));
  CHECK(ledger->nodes().size() == 1);
}

} // namespace
} // namespace aloft::kubernetes
