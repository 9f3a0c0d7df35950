#include "io/event_loop.hpp"

#include <boost/asio/execution/outstanding_work.hpp>
#include <boost/asio/prefer.hpp>
#include <catch2/catch.hpp>

namespace aloft::io {
namespace {

TEST_CASE("a loop runs until it is told to stop, though its last work was given up between two runs") {
  event_loop loop;
  int turns = 0;
  const auto run_one_turn = [&] {
    loop.post([&] {
      ++turns;
      loop.stop();
    });
    loop.run();
  };
  {
    // As a thread of the pool holds it, for a moment after it has handed over its result.
    [[maybe_unused]] const auto claim =
        asio::prefer(loop.executor(), asio::execution::outstanding_work_t::tracked);
    run_one_turn();
  }
  run_one_turn();
  CHECK(turns == 2);
}

} // namespace
} // namespace aloft::io
