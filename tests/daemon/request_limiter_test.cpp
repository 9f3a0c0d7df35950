#include "daemon/request_limiter.hpp"

#include <catch2/catch.hpp>

#include "core/base/time.hpp"

using namespace std::chrono_literals;
using aloft::daemon::request_limiter;

namespace {

constexpr aloft::cloud::instant first_call{1h};

/// How many calls get through at one instant.
int flood(request_limiter& limiter, std::uint32_t uid, int per_second, aloft::duration elapsed = 0s) {
  int admitted = 0;
  while (admitted < 10'000'000 && limiter.admit(uid, per_second, first_call + elapsed))
    ++admitted;
  return admitted;
}

} // namespace

TEST_CASE("a user gets a burst, and then the rate") {
  const int per_second = GENERATE(1, 10, 20'000);
  request_limiter limiter;
  CHECK(flood(limiter, 7, per_second) == 5 * per_second);
  CHECK(flood(limiter, 7, per_second, 1s) == per_second);
  CHECK(flood(limiter, 7, per_second, 3s) == 2 * per_second);
  CHECK(flood(limiter, 7, per_second, 1h) == 5 * per_second);
}

TEST_CASE("a refusal names the key, and costs neither that user nor another anything") {
  request_limiter limiter;
  flood(limiter, 7, 10);
  for (int i = 0; i < 100; ++i) {
    const auto refused = limiter.admit(7, 10, first_call);
    REQUIRE_FALSE(refused.has_value());
    CHECK(refused.error().code == aloft::ec::unavailable);
    CHECK_THAT(refused.error().message, Catch::Contains("daemon.requests_per_second"));
  }
  CHECK(flood(limiter, 8, 10) == 50);
  CHECK(flood(limiter, 7, 10, 100ms) == 1);
}

TEST_CASE("a new rate counts at once") {
  request_limiter limiter;
  flood(limiter, 7, 1);
  CHECK(flood(limiter, 7, 1000, 1s) == 1000);
  CHECK(flood(limiter, 7, 2, 2s) == 2);
}

TEST_CASE("users are forgotten once their buckets are full, and no sooner") {
  request_limiter limiter;
  for (std::uint32_t uid = 100; uid < 1100; ++uid)
    REQUIRE(limiter.admit(uid, 10, first_call).has_value());
  flood(limiter, 7, 10, 4s);
  CHECK(flood(limiter, 7, 10, 5s) == 10);
  CHECK(limiter.users_remembered() == 1);
}
