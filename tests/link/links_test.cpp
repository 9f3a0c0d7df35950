#include <csignal>

#include <catch2/catch.hpp>

#include "agent/manifest/hash.hpp"
#include "agent/protocol/frames.hpp"
#include "core/base/text.hpp"
#include "link/bucket_supply.hpp"
#include "os/files.hpp"
#include "rig.hpp"

using namespace aloft;
using aloft::testing::is_alive;
using aloft::testing::rig;
using Catch::Contains;

namespace {

std::string numbers_to(int last) {
  std::string lines;
  for (int number = 1; number <= last; ++number)
    lines += std::to_string(number) + '\n';
  return lines;
}

/// Has the agent's process id written to `agent`.
const std::vector<std::string> telling_pid{
    "sh", "-c", "mkdir -p ~/sky_workdir; echo $$ >~/sky_workdir/agent; exec \"$@\"", "sh"};

failure failure_of_attach(rig& test) {
  const auto attached = test.wait(test.links->attach(test.node));
  REQUIRE(!attached);
  return attached.error();
}

} // namespace

TEST_CASE_METHOD(rig, "a job runs once and its log is whole, whatever becomes of the link") {
  cloud.prefix = telling_pid;
  const auto work =
      job("echo ran >>count; seq 100000; until [ -e go ]; do sleep 0.01; done; seq 100001 200000");
  const auto first = start(work);
  wait_for_log(work, "\n100\n");
  SECTION("the agent is killed") {
    ::kill(pid_in("agent"), SIGKILL);
    CHECK_THAT(wait(first).error().message, Contains("exit code 137"));
  }
  SECTION("the link is closed") {
    links->close(node);
    CHECK(wait(first).error().code == ec::unavailable);
  }
  SECTION("the daemon restarts") {
    restart();
  }
  SECTION("the first call is still waiting") {}
  const auto second = start(work);
  wait_until([&] { return starts == 2; });
  write("sky_workdir/go", "");
  CHECK(end_of(second) == step_end{0});
  wait_until([&] { return first->has_value(); });
  CHECK((log(work) == numbers_to(200000)));
  CHECK(output_of("cat count") == "ran\n");
}

TEST_CASE_METHOD(rig, "two agents that are told to start a step at once start it once") {
  link::node_links others{{loop, [&](const account&) -> provider& { return cloud; }, uploads, logs}};
  for (int round = 0; round < 5; ++round) {
    const auto work = job("echo -n x >>count; echo hi");
    const auto theirs = begin(others.run(node, work, {}));
    CHECK(output_of(work) == "hi\n");
    CHECK(end_of(theirs) == step_end{0});
  }
  CHECK(output_of("cat count") == "xxxxx");
}

TEST_CASE_METHOD(rig, "a step that has output but no record on the node is not run again") {
  const auto work = job("echo again");
  REQUIRE(logs.append(work.id, 0, "once\n"));
  CHECK(run(work) == step_end{.reason = "it had started, but the node has lost its record"});
}

TEST_CASE_METHOD(rig, "a noisy step holds up neither another nor its own cancel") {
  const auto noisy = job("while :; do head -c 1000000 /dev/zero; sleep 0.01; done");
  const auto running = start(noisy);
  wait_until([&] { return outputs > 10; });
  CHECK(output_of("echo quiet") == "quiet\n");
  cancel(noisy, 600s);
  CHECK(end_of(running) == step_end{143});
}

TEST_CASE("a mount keeps the key by which an earlier release knew it") {
  const bucket_use use{.target = "/a", .place = {"s3", "", "b"}};
  CHECK(link::on_wire(use).key ==
        manifest::hash_of(R"({"target":"/a","place":{"store":"s3","account":"","name":"b"},"path":"",)"
                          R"("is_copy":false,"is_read_only":false,"rights":"none","options":{}})"));
}

TEST_CASE("a step whose log is full still runs to its end") {
  rig test{10000};
  const auto work = test.job("seq 500000; exit 3");
  CHECK(test.run(work) == step_end{3});
  CHECK(test.logs.end(work.id)->full);
  const auto kept = test.log(work);
  CHECK(kept.starts_with(numbers_to(1000)));
  CHECK(test.run(work) == step_end{3});
  CHECK(test.log(work) == kept);
}

TEST_CASE_METHOD(rig, "the agent is installed in one exec, and copied only when it differs") {
  cloud.installs_agent = true;
  const auto* reader = GENERATE("head", "dd");
  cloud.prefix = {"env", "PATH=" + path_with({"sh", "mkdir", "chmod", "mv", "rm", "uname", reader})};
  const auto agent = os::read_file(ALOFT_AGENT).value();
  CHECK(wait(links->attach(node)));
  CHECK(output_of("echo hi") == "hi\n");
  CHECK(cloud.executions == 1);
  CHECK((os::read_file(root + "/agent") == agent));

  restart();
  cloud.written_bytes = 0;
  CHECK(wait(links->attach(node)));
  CHECK(cloud.written_bytes == 0);

  restart();
  REQUIRE(os::replace_file(root + "/agent", agent + "older", os::durability::cached, 0700));
  CHECK(wait(links->attach(node)));
  CHECK(cloud.written_bytes == (std::to_string(agent.size()) + '\n' + agent).size());
  CHECK(cloud.executions == 3);
}

TEST_CASE_METHOD(rig, "a node that can never run the agent says why") {
  cloud.installs_agent = true;
  std::string cause;
  SECTION("another architecture") {
    write("bin/uname", "#!/bin/sh\necho riscv64");
    cloud.prefix = {"env", "PATH=" + home + "/bin:/usr/bin:/bin"};
    cause = "is riscv64, for which there is no agent";
  }
  SECTION("no shell") {
    cloud.prefix = {"sh", "-c", R"(echo 'exec: "sh": executable file not found in $PATH' >&2; exit 126)"};
    cause = "has no sh";
  }
  SECTION("no tools") {
    cloud.prefix = {"env", "PATH=" + path_with({"sh"})};
    cause = "mkdir";
  }
  const auto why = failure_of_attach(*this);
  CHECK(why.code == ec::unsupported);
  CHECK_THAT(why.message, Contains(cause));
}

TEST_CASE_METHOD(rig, "the handshake checks who answers") {
  cloud.prefix = {"env", "ALOFT_NODE=other"};
  CHECK(failure_of_attach(*this).message == "the link to \"node-1\" reached \"other\" instead");

  write("hello", protocol::encode(protocol::hello{99, node.name}));
  cloud.prefix = {"sh", "-c", "cat ~/hello"};
  CHECK(failure_of_attach(*this).code == ec::unsupported);

  cloud.prefix = {"sh", "-c", "echo trouble >&2; exit 5"};
  CHECK_THAT(failure_of_attach(*this).message, Contains("trouble (exit code 5)"));
}

TEST_CASE_METHOD(rig, "an agent that talks nonsense loses its link, and gets nothing") {
  const auto private_tree = upload({{"private", "not for this job"}});
  const auto [reply, complaint] = GENERATE_COPY(table<std::string, std::string>(
      {{"\xff\xff\xff\xff", "too large"},
       {protocol::encode(protocol::output{1, 5, "gap"}), "out of turn"},
       {protocol::encode(protocol::accepted{1}), "out of turn"},
       {protocol::encode(protocol::ended{1, std::nullopt, ""}), "out of turn"},
       {protocol::encode(protocol::lacking{1, std::vector<std::string>(protocol::max_lacking_hashes + 1)}),
        "out of turn"},
       {protocol::encode(protocol::lacking{1, {private_tree}}), "not the job's"}}));
  write("hello", protocol::encode(protocol::hello{protocol::version, node.name}));
  write("reply", reply);
  cloud.prefix = {"sh", "-c", "cat ~/hello; head -c 1 >/dev/null; cat ~/reply; cat >/dev/null"};
  auto work = job("true");
  work.files = {{"~/a", upload({{"a", "1"}})}};
  const auto end = wait(start(work));
  REQUIRE(!end);
  CHECK_THAT(end.error().message, Contains(complaint));
  CHECK(log(work).empty());
}

TEST_CASE_METHOD(rig, "an agent is not believed that a job left processes which it was to end") {
  write("hello", protocol::encode(protocol::hello{protocol::version, node.name}));
  write("reply", protocol::encode(protocol::ended{1, 0, "", true}));
  cloud.prefix = {"sh", "-c", "cat ~/hello; head -c 1 >/dev/null; cat ~/reply; cat >/dev/null"};
  auto work = job("true");
  work.spares_leftovers = GENERATE(false, true);
  CHECK(wait(start(work)).value().left_processes == work.spares_leftovers);
}

TEST_CASE_METHOD(rig, "a quiet job keeps its link, and a frozen agent loses it") {
  restart(1500ms);
  cloud.prefix = telling_pid;
  const auto running = start(job("sleep 600"));
  wait_until([&] { return starts == 1; });
  const auto heartbeat_bytes = protocol::encode(protocol::to_agent{protocol::heartbeat{}}).size();
  wait_until(
      [&, before = cloud.written_bytes] { return cloud.written_bytes >= before + 4 * heartbeat_bytes; });
  CHECK(!running->has_value());

  const auto agent = pid_in("agent");
  ::kill(agent, SIGSTOP);
  const auto end = wait(running);
  ::kill(agent, SIGKILL);
  CHECK_THAT(end.error().message, Contains("no answer came for 1.5 s"));
}

TEST_CASE_METHOD(rig, "an idle link closes, and its agent leaves") {
  cloud.linger = 10ms;
  cloud.prefix = telling_pid;
  CHECK(output_of("sleep 0.1; echo a") == "a\n");
  wait_until([agent = pid_in("agent")] { return !is_alive(agent); });
  CHECK(output_of("echo b") == "b\n");
  CHECK(cloud.executions == 2);
}

TEST_CASE_METHOD(rig, "an account that hangs has few openings under way, and holds up no other") {
  struct hanging final : testing::steered_provider {
    using steered_provider::steered_provider;
    awaitable<result<std::shared_ptr<io::byte_stream>>> execute(node_ref, std::vector<std::string>) override {
      ++executions;
      while (hangs)
        co_await io::sleep_for(5ms);
      co_return fail(ec::unavailable, "it is down");
    }
    bool hangs = true;
  } slow{*local};
  link::node_links both{{loop,
                         [&](const account& which) -> provider& { return which.name.empty() ? cloud : slow; },
                         uploads, logs}};
  std::vector<testing::pending<result<void>>> waiting;
  for (int number = 0; number < 100; ++number)
    waiting.push_back(begin(both.attach({{"local", "slow"}, "n" + std::to_string(number)})));
  CHECK(wait(both.attach(node)));
  CHECK(slow.executions == 32);
  slow.hangs = false;
  for (const auto& each : waiting)
    CHECK(wait(each).error().message == "it is down");
}

TEST_CASE_METHOD(rig, "an opening that gets no answer fails") {
  restart(100ms);
  cloud.prefix = {"sh", "-c", "cat >/dev/null; true"};
  CHECK_THAT(failure_of_attach(*this).message, Contains("no answer came for 0.1 s"));
}

TEST_CASE_METHOD(rig, "the agent's command line") {
  const auto agent = [&](std::vector<std::string> words) {
    words.insert(words.begin(), ALOFT_AGENT);
    return wait(io::run_process(loop, {std::move(words)}, 20s)).value();
  };
  CHECK_THAT(agent({"--version"}).output, Catch::StartsWith("aloft-agent "));
  CHECK_THAT(agent({}).errors, Contains("usage:"));
  CHECK(agent({"drain", root, "soon"}).exit_code == 2);
  CHECK(agent({"drain", directory / "unused", "600"}).exit_code == 0);
}
