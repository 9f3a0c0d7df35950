#define CATCH_CONFIG_RUNNER
#include <csignal>
#include <cstdlib>

#include <catch2/catch.hpp>

int main(int argc, char** argv) {
  // Property tests are seeded, so that a run can be repeated. RC_PARAMS chooses other seeds.
  ::setenv("RC_PARAMS", "seed=1", 0);
  std::signal(SIGPIPE, SIG_IGN);
  return Catch::Session().run(argc, argv);
}
