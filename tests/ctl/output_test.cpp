#include <catch2/catch.hpp>

#include "ctl/job_output.hpp"
#include "ctl/table.hpp"

using namespace aloft;
using namespace aloft::ctl;

namespace {

/// A job's output, with the offsets counted.
struct feed {
  int ranks = 2;
  job_output output;
  std::map<std::pair<stage, int>, std::int64_t> offsets;

  std::string add(int rank, const std::string& data, stage of = stage::run) {
    auto& offset = offsets[{of, rank}];
    return output.add({of, rank, ranks, std::exchange(offset, offset + std::ssize(data)), data});
  }
};

} // namespace

TEST_CASE("one node's output passes byte for byte") {
  feed job{.ranks = 1};
  const std::string bytes{"a\0\xff\r\x1b[0m no newline", 19};
  CHECK(job.add(0, bytes) == bytes);
  CHECK(job.output.finish().empty());
}

TEST_CASE("lines of several nodes stay whole, behind their node's name") {
  feed job;
  CHECK(job.add(0, "hel").empty());
  CHECK(job.add(1, "one\n\ntw") == "(worker1, rank=1) one\n(worker1, rank=1) \n");
  CHECK(job.add(0, "lo\n") == "(head, rank=0) hello\n");
  CHECK(job.output.finish() == "(worker1, rank=1) tw\n");
}

TEST_CASE("a progress bar redraws in place, and never over another node's line") {
  feed job;
  CHECK(job.add(0, "\r10%\r20%\r") == "(head, rank=0) 10%\r(head, rank=0) 20%\r");
  CHECK(job.add(1, "done\r\n") == "\n(worker1, rank=1) done\r\n");
  CHECK(job.add(0, "\nnext\n") == "(head, rank=0) next\n");
}

TEST_CASE("an endless line is not held without bound") {
  feed job;
  const std::string half(job_output::longest_held_bytes, 'x');
  CHECK(job.add(0, half).empty());
  CHECK(job.add(0, half) == "(head, rank=0) " + half + half);
  CHECK(job.add(0, "end\n") == "end\n");
}

TEST_CASE("setup's last line shows before run's first") {
  feed job;
  CHECK(job.add(1, "ready", stage::setup).empty());
  CHECK(job.add(0, "go\n") == "(worker1, rank=1) ready\n(head, rank=0) go\n");
}

TEST_CASE("a log resumes where each stream stopped, and repeats nothing") {
  job_output output;
  CHECK(output.add({stage::setup, 0, 1, 100, "tail\n"}) == "tail\n");
  CHECK(output.add({stage::run, 0, 1, 0, "abc"}) == "abc");
  CHECK(output.resume_query() == "&from=setup-0:105&from=run-0:3");
  CHECK(output.add({stage::run, 0, 1, 0, "ab"}).empty());
  CHECK(output.add({stage::run, 0, 1, 1, "bcde"}) == "de");
}

TEST_CASE("a table aligns by character, and its cells cannot drive the terminal") {
  table rows{{{"NAME"},
              optional_column("USER", false),
              {"NOTE", table::column::if_filled},
              {"STATE"},
              {"REASON", table::column::if_filled}}};
  rows.add_row({"größe", "ann", "", "up", ""});
  rows.add_row({"b", "bob", "", "failed", "\x1b[2J\n"});
  CHECK(rows.render(false) ==
        "NAME   STATE   REASON\n"
        "größe  up      -\n"
        "b      failed  \\x1b[2J\\x0a\n");
  CHECK_THAT(rows.render(true), Catch::Contains("größe  \x1b[32mup\x1b[0m      -\n"));
}

TEST_CASE("times and sizes are rounded for people") {
  CHECK(format_duration(-3s) == "0s");
  CHECK(format_duration(200s) == "3m 20s");
  CHECK(format_duration(49h) == "2d 1h");
  CHECK(format_age(timestamp{}, timestamp{125min}) == "2h ago");
  CHECK(format_size(1023) == "1023 B");
  CHECK(format_size(3 << 19) == "1.5 MiB");
}
