#include <catch2/catch.hpp>

#include "os/files.hpp"
#include "provision/cloud/api.hpp"
#include "rig.hpp"

namespace aloft::cloud {
namespace {

using testing::cloud_rig;
using names = std::vector<std::string>;

/// Notes when a vendor would count it: early or late in its flight.
awaitable<void> make_call(pacer& pace, bool arrives_late, std::vector<instant>& arrivals) {
  const auto turn = co_await pace.take(names{"calls"});
  (*turn)->note_sending();
  if (arrives_late)
    co_await io::sleep_for(45ms);
  arrivals.push_back(now());
}

awaitable<void> take_in_order(pacer& pace, names limits, names& order) {
  const auto turn = co_await pace.take(limits);
  order.push_back(turn ? limits.front() : turn.error().message);
  // Lets the one that waits for the slow limit end.
  if (order.size() == 3)
    pace.pause("slow", 10min);
}

/// Puts in a header how many requests it has signed. After the first, calls must wait.
struct counting_dialect final : dialect {
  counting_dialect(pacer& shared, bool calls_too) : pace{shared}, second_needs_a_call{calls_too} {}

  awaitable<result<names>> authorize(io::http::request& request) override {
    request.headers.push_back({"Signature", std::to_string(++signatures)});
    if (signatures == 1)
      pace.pause("calls", 1500ms);
    if (signatures == 2 && second_needs_a_call)
      ALOFT_CO_TRY(co_await pace.take(names{"calls"}));
    co_return names{};
  }
  reading read(const io::http::response& /*reply*/) const override { return {}; }

  pacer& pace;
  bool second_needs_a_call;
  int signatures = 0;
};

TEST_CASE("a bucket gives its burst at once, and then a token in each interval") {
  const instant start{1h};
  token_bucket bucket{{3, 10s}, start};
  CHECK(bucket.ready_at(2) == start);
  CHECK(bucket.ready_at(3) == instant::max());
  for (int i = 0; i < 3; ++i)
    bucket.spend(start);
  CHECK(bucket.ready_at(0) == start + 10s);
  CHECK(bucket.ready_at(1) == start + 20s);
  // A long rest earns no more than the burst.
  for (int i = 0; i < 3; ++i)
    bucket.spend(start + 1h);
  CHECK(bucket.ready_at(0) == start + 1h + 10s);
}

TEST_CASE_METHOD(cloud_rig, "calls keep the limit however the network delays them") {
  const rate limit{3, 20ms};
  const auto cloud = new_vendor();
  pacer pace{*cloud, "api", {{"calls", limit}}};
  std::vector<instant> arrivals;
  run_all(20, [&](int i) { return make_call(pace, i % 4 < 2, arrivals); });
  REQUIRE(arrivals.size() == 20);
  // An earlier daemon may have just emptied it.
  token_bucket vendors{limit, cloud->began_at() + limit.burst * limit.interval};
  for (const auto time : arrivals) {
    CHECK(vendors.ready_at(0) <= time);
    vendors.spend(time);
  }
}

TEST_CASE_METHOD(cloud_rig, "a slow limit outlives the daemon, and holds up only its own calls") {
  const rate_limits limits{{"slow", {1, 1h}}, {"quick", {1, 1ms}}};
  const auto first = new_vendor();
  pacer earlier{*first, "api", limits};
  CHECK(finish(earlier.take(names{"slow", "quick"})));

  const auto second = new_vendor();
  pacer pace{*second, "api", limits};
  names order;
  run_all(
      4, [&](int i) { return take_in_order(pace, i == 0 ? names{"slow", "quick"} : names{"quick"}, order); });
  CHECK(names(order.begin(), order.end() - 1) == names(3, "quick"));
  CHECK_THAT(order.back(), Catch::StartsWith("it has asked for a pause"));
}

TEST_CASE_METHOD(cloud_rig, "the endpoint replaces all but the path, and holds while the config is broken") {
  const auto configure = [&](std::string_view text) {
    REQUIRE(os::replace_file(home / "config.yaml", text, os::durability::cached));
  };
  const std::string url = "https://api.example.com/v1/keys?page=2";
  const auto cloud = new_vendor();
  configure("aws: {endpoint: 'http://127.0.0.1:1'}");
  CHECK(finish(cloud->locate(url)) == url);
  configure("lambda: {endpoint: 'http://127.0.0.1:81/ignored'}");
  CHECK(finish(cloud->locate(url)) == "http://127.0.0.1:81/v1/keys?page=2");
  configure("lambda: {endpoint: [");
  CHECK(finish(cloud->locate(url)) == "http://127.0.0.1:81/v1/keys?page=2");
  CHECK_FALSE(finish(new_vendor()->locate(url)));
}

TEST_CASE_METHOD(cloud_rig, "a call that has waited long for its turn is signed again") {
  const testing::loopback_server server{[](testing::peer& client, const testing::seen_request& request) {
    client.reply(200, request.header("Signature"));
  }};
  const auto cloud = new_vendor();
  const auto pace = std::make_shared<pacer>(*cloud, "api", rate_limits{{"calls", {1, 1ms}}});
  const bool signing_needs_the_only_turn = GENERATE(false, true);
  api account{cloud, pace, std::make_shared<counting_dialect>(*pace, signing_needs_the_only_turn)};
  const auto reply = finish(account.send({.request = {.url = server.url("/")}, .limits = {"calls"}}));
  CHECK(std::stoi(reply.value().body) >= 2);
}

TEST_CASE("Retry-After is read in both of its forms") {
  const auto pause = [](std::string value) {
    return pause_asked_by({.headers = {{"retry-after", std::move(value)}}},
                          parse_rfc3339("2026-01-01T00:00:00Z").value());
  };
  CHECK(pause("7") == 7s);
  CHECK(pause("Thu, 01 Jan 2026 00:01:30 GMT") == 90s);
  CHECK(pause("Wed, 31 Dec 2025 00:00:00 GMT") == 1s);
  CHECK_FALSE(pause("soon"));
}

TEST_CASE("a vendor's words are tamed") {
  CHECK(excerpt(" Too\nmany.\n") == "Too many");
  CHECK(excerpt("\x1b[2J") == "\\x1b[2J");
  CHECK(excerpt(std::string(1000, 'x')) == std::string(400, 'x') + "...");
  CHECK(excerpt("bad value: #cloud-config {a private key}") == "bad value:");
}

} // namespace
} // namespace aloft::cloud
