#include <cstdlib>

#include <catch2/catch.hpp>

#include "core/base/text.hpp"
#include "ctl/commands.hpp"
#include "ctl/dispatch.hpp"
#include "ctl/git_checkout.hpp"
#include "ctl/process.hpp"
#include "ctl/task_arguments.hpp"
#include "os/files.hpp"
#include "support/temporary_directory.hpp"

using namespace aloft;
using namespace aloft::ctl;

namespace {

using words = std::vector<std::string>;

result<arguments> parse_launch(const words& typed) {
  return parse_arguments(std::ranges::find(all_commands(), "launch", &command::name)->options(), typed);
}

struct directory : testing::temporary_directory {
  std::string write(const std::string& name, std::string_view text, mode_t mode = 0600) const {
    REQUIRE(os::replace_file(*this / name, text, os::durability::cached, mode));
    return *this / name;
  }
};

} // namespace

TEST_CASE("flags and words mix, and stay as they were typed") {
  const auto given = parse_launch({"-ydc", "dev", "[ -f a,b ]", "--env", "A=[1,2]", "--git-ref=", "{}",
                                   "--env=B=--x", "-i", "-1", "--", "--lr", "", "--", "--name="})
                         .value();
  CHECK(given.words == words{"[ -f a,b ]", "{}", "--lr", "", "--", "--name="});
  CHECK(given.has("yes"));
  CHECK(given.has("detach-run"));
  CHECK(given.value("cluster") == "dev");
  CHECK(given.value("git-ref") == "");
  CHECK(given.value("idle-minutes-to-autostop") == "-1");
  CHECK(given.all("env") == words{"A=[1,2]", "B=--x"});
}

TEST_CASE("a flag is unclear by its place, even if its value is spelt like a word of the command") {
  const auto is_clear = [](const words& typed) {
    const auto given = parse_launch(typed).value();
    return check_command_is_clear(given, given.words).has_value();
  };
  CHECK(is_clear({"sleep", "1", "--gpus", "1"}));
  CHECK(is_clear({"-c", "ls", "ls", "/"}));
  CHECK(is_clear({"bash", "job.sh", "-c", "dev"}));
  CHECK(is_clear({"--", "ls", "-d", "/"}));
  CHECK(is_clear({"-y"}));
  CHECK_FALSE(is_clear({"ls", "-d", "/"}));
  CHECK_FALSE(is_clear({"ls", "-d", "ls"}));
  CHECK_FALSE(is_clear({"bash", "-c", "ls"}));
}

TEST_CASE("a bad flag is named, but not its value") {
  CHECK(parse_launch({"--secrt=KEY=hunter2"}).error().message == R"(unknown flag "--secrt")");
  CHECK(parse_launch({"-c"}).error().message == "--cluster needs a value");
  CHECK_FALSE(parse_launch({"--yes=false"}));
}

TEST_CASE("wrong usage exits with 2 before any daemon is looked for") {
  // Any command that gets as far as the daemon fails on this, with 1.
  ::setenv("ALOFT_ENDPOINT", "unused", 1);
  const auto typed = GENERATE(words{"lanch"}, words{"exec", "dev"}, words{"down"}, words{"down", "-a", "dev"},
                              words{"logs", "dev", "one"}, words{"logs", "dev", "--tail", "-1"},
                              words{"status", "-o", "xml"}, words{"status", "--endpoints"},
                              words{"launch", "-c", "1st"}, words{"launch", "--use-spot", "--no-use-spot"});
  CHECK(dispatch(typed) == 2);
  ::unsetenv("ALOFT_ENDPOINT");
}

TEST_CASE("one word is a shell command, and several stay words") {
  CHECK(read_entry_point({"echo a; echo $B"})->command == "echo a; echo $B");
  CHECK(read_entry_point({"python train.py --config a.yaml"})->command == "python train.py --config a.yaml");
  CHECK(read_entry_point({"python", "-c", "print('a; b')", ""})->command ==
        R"(python -c 'print('\''a; b'\'')' '')");
  CHECK(read_entry_point({"A=b c", "env", "D=e"})->command == "A='b c' env 'D=e'");
  CHECK_FALSE(read_entry_point({})->command);
}

TEST_CASE("a task file that is broken or missing never runs as a command") {
  const directory files;
  const auto [name, text] = GENERATE(table<std::string, std::string>({{"a.yaml", "run: [oops"},
                                                                      {"a.YML", "just words"},
                                                                      {"my task.yaml", "run: ls"},
                                                                      {"task", "run: [oops"}}));
  const auto input = read_entry_point({files.write(name, text)}).value();
  CHECK_FALSE(input.command);
  CHECK(input.file.text == text);
  CHECK(read_entry_point({files / "missing.yaml"}).error().code == ec::not_found);
  CHECK_FALSE(read_entry_point({files.write("b.yaml", "run: ls"), "extra"}));
}

TEST_CASE("a script is a command, whatever YAML makes of it") {
  const directory files;
  const auto path = GENERATE(true, false) ? files.write("run.sh", "#!/bin/sh\n[ -f x ] && echo a: b\n", 0700)
                                          : files.write("run", "echo hello\n", 0700);
  CHECK(read_entry_point({path})->command == path);
}

TEST_CASE("--env wins over --env-file, and takes a bare name from the environment") {
  const directory files;
  ::setenv("ALOFT_TEST_INHERITED", "", 1);
  task_input input;
  REQUIRE(apply_task_flags(
      *parse_launch({"--env", "A=x=y", "--env-file", files.write("env", "A=1\nB=2\n"), "--secret",
                     "ALOFT_TEST_INHERITED", "--ports", "80", "--ports", "90", "--no-use-spot"}),
      input));
  CHECK(input.envs == variables{{"A", "x=y"}, {"B", "2"}});
  CHECK(input.secrets == variables{{"ALOFT_TEST_INHERITED", ""}});
  CHECK(input.flags == variables{{"ports", "80,90"}, {"use-spot", "false"}});
  CHECK_FALSE(apply_task_flags(*parse_launch({"--env", "ALOFT_TEST_UNSET"}), input));
}

TEST_CASE("a git workdir is fetched by branch, tag or commit, and cleaned up") {
  const directory origin;
  constexpr auto script = R"(set -e; cd "$0"; git init -q -b main
    save() { echo "$1" > file; git add file; git -c user.name=a -c user.email=a@b commit -qm "$1"; }
    save first; git tag v1; git rev-parse HEAD > .git/first; git checkout -qb side; save second
    git checkout -q main; save third)";
  REQUIRE(wait_for_exit(spawn({.words = {"sh", "-c", script, origin.path()},
                               .environment = {{"GIT_CONFIG_GLOBAL", "/dev/null"}, {"GIT_DIR", {}}}})
                            .value()) == 0);
  const std::string first{trim(os::read_file(origin / ".git/first").value())};

  const auto check = [&](const std::string& ref, const std::string& contents, const variables& envs) {
    auto checkout = git_checkout::fetch({origin.path(), ref}).value();
    const auto path = checkout->path();
    CHECK(os::read_file(path + "/file").value() == contents);
    CHECK(checkout->envs() == envs);
    checkout.reset();
    CHECK_FALSE(os::exists(os::parent_of(path)));
  };
  check("", "third\n", {{"GIT_BRANCH", "main"}});
  check("side", "second\n", {{"GIT_BRANCH", "side"}});
  check("v1", "first\n", {{"GIT_TAG", "v1"}});
  check(first.substr(0, 10), "first\n", {{"GIT_COMMIT_HASH", first}});

  CHECK(git_checkout::fetch({origin.path(), "--help"}).error().code == ec::not_found);
  CHECK(git_checkout::fetch({origin.path(), "0123456789"}).error().code == ec::not_found);
  CHECK_FALSE(git_checkout::fetch({"--version", ""}));
}

TEST_CASE("an HTTP address loses its credentials") {
  CHECK(without_credentials("https://me:p@ss@git.example/a@b") == "https://git.example/a@b");
  CHECK(without_credentials("https://git.example/a@b") == "https://git.example/a@b");
  CHECK(without_credentials("git@git.example:a/b") == "git@git.example:a/b");
}
