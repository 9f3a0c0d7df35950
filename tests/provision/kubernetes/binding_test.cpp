#include <mutex>

#include <catch2/catch.hpp>

#include "io/loopback_server.hpp"
#include "os/files.hpp"
#include "provision/kubernetes/api.hpp"
#include "support/temporary_directory.hpp"

namespace aloft::kubernetes {
namespace {

using Catch::Contains;
using testing::peer;
using testing::seen_request;

awaitable<bool> appears(std::string file) {
  for (int i = 0; i < 30'000 && !os::exists(file); ++i)
    co_await io::sleep_for(2ms);
  co_return os::exists(file);
}

/// A context whose server has been used in the namespace `team`, and has then got another address.
class moved_context {
public:
  moved_context() {
    set_token("good");
    point_at("/old");
    fingerprint_ = load_kubeconfig(config_->sources()).value().server_fingerprint("lab");
    REQUIRE(call("team") == "done");
    const auto digest = fingerprint_.substr(fingerprint_.find('#') + 1);
    REQUIRE(testing::finish(loop_, appears(root / ("notes/" + digest + "/team"))));
    point_at("/moved");
  }

  void set_token(std::string_view token) const {
    REQUIRE(os::replace_file(root / "token", token, os::durability::cached));
  }

  /// How the server answers about the namespace from now on.
  void show(int status, std::string body) {
    const std::lock_guard lock{mutex_};
    shown_ = {status, std::move(body)};
  }

  /// The reply, or the failure's message and hint.
  std::string call(const std::string& scope) {
    auto& server = accounts_[scope];
    if (!server)
      server = std::make_unique<api>(loop_, std::make_shared<io::http::client>(loop_), config_,
                                     account{"kubernetes", "lab", scope, fingerprint_}, root / "notes");
    const auto reply = testing::finish(loop_, server->call("GET", "/version"));
    return reply ? *reply : reply.error().message + "; " + reply.error().hint;
  }

  testing::temporary_directory root;

private:
  void point_at(std::string_view path) {
    REQUIRE(os::replace_file(root / "config",
                             fmt::format("contexts: [{{name: lab, context: {{cluster: c, user: u}}}}]\n"
                                         "clusters: [{{name: c, cluster: {{server: '{}{}'}}}}]\n"
                                         "users: [{{name: u, user: {{tokenFile: token}}}}]\n",
                                         server_.url(), path),
                             os::durability::cached));
  }

  void serve(peer& client, const seen_request& request) {
    const std::lock_guard lock{mutex_};
    if (request.header("Authorization") != "Bearer good")
      client.reply(401, "");
    else if (request.line.ends_with("/namespaces/team"))
      client.reply(shown_.first, shown_.second);
    else if (request.line.ends_with("/version"))
      client.reply(200, "done");
    else
      client.reply(403, R"({"reason":"Forbidden"})");
  }

  io::event_loop loop_;
  std::mutex mutex_;
  std::pair<int, std::string> shown_{200, R"({"metadata":{"uid":"first"}})"};
  testing::loopback_server server_{
      [this](peer& client, const seen_request& request) { serve(client, request); }};
  std::shared_ptr<kubeconfig_cache> config_ =
      std::make_shared<kubeconfig_cache>(loop_, kubeconfig_sources{{root / "config"}});
  std::string fingerprint_;
  std::map<std::string, std::unique_ptr<api>> accounts_;
};

TEST_CASE_METHOD(moved_context, "a server that has moved is known again by any namespace that was used") {
  CHECK(call("team") == "done");
  // The index of a context is opened in whichever namespace came first.
  CHECK(call("unused") == "done");
}

TEST_CASE_METHOD(moved_context, "only a server that shows another namespace, or none, is called another") {
  show(200, R"({"metadata":{"uid":"second"}})");
  CHECK_THAT(call("team"), Contains("but another") && Contains("volumes delete --purge"));
  show(404, R"({"reason":"NotFound"})");
  CHECK_THAT(call("team"), Contains("but another"));
  show(403, R"({"reason":"Forbidden"})");
  CHECK_THAT(call("team"), Contains("cannot be told") && Contains("kubectl"));
  for (const int status : {403, 404, 502}) {
    show(status, "<html>");
    CHECK_THAT(call("team"), Contains(fmt::format("answered {}", status)) && !Contains("purge"));
  }
}

TEST_CASE_METHOD(moved_context, "credentials that a moved server refuses are renewed") {
  set_token("lapsed");
  CHECK_THAT(call("team"), Contains("does not accept the credentials") && !Contains("purge"));
  set_token("good");
  CHECK(call("team") == "done");
}

} // namespace
} // namespace aloft::kubernetes
