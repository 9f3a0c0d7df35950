#include "ctl/git_checkout.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fcntl.h>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/console.hpp"
#include "ctl/process.hpp"
#include "os/files.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

struct pipe_ends {
  os::descriptor reader;
  os::descriptor writer;
};

result<pipe_ends> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    return os::fail_with_errno("make a pipe");
  return pipe_ends{os::descriptor{ends[0]}, os::descriptor{ends[1]}};
}

program git_program() {
  program git{.words = {"git", "-c", "core.logAllRefUpdates=false", "-c", "advice.detachedHead=false"},
              .environment = {{"GIT_TERMINAL_PROMPT", "0"},
                              // Other transports run a program that the URL names.
                              {"GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh"},
                              {"LC_ALL", "C"},
                              // Inside a git hook these would point at the user's own repository.
                              {"GIT_DIR", {}},
                              {"GIT_INDEX_FILE", {}},
                              {"GIT_WORK_TREE", {}}}};
  // The empty helper drops the user's own, which would store the token.
  if (os::environment_variable("GIT_TOKEN"))
    git.words.insert(
        git.words.end(),
        {"-c", "credential.helper=", "-c",
         R"(credential.helper=!printf 'username=x-access-token\npassword=%s\n' "$GIT_TOKEN" #)"});
  if (const auto key = os::environment_variable("GIT_SSH_KEY_PATH")) {
    git.environment["GIT_SSH_KEY_PATH"] = absolute_path(os::expand_home(*key));
    git.environment["GIT_SSH_COMMAND"] = os::environment_variable("GIT_SSH_COMMAND").value_or("ssh") +
                                         R"( -o IdentitiesOnly=yes -i "$GIT_SSH_KEY_PATH")";
  }
  return git;
}

/// What git printed, which is also the message if it fails.
result<std::string> run_git(const std::vector<std::string>& words) {
  auto git = git_program();
  git.words.insert(git.words.end(), words.begin(), words.end());
  ALOFT_LET(output, make_pipe());
  git.output = output.writer.get();
  const auto child = spawn(git);
  if (!child)
    return fail(child.error().code, child.error().message,
                "install git, or use a local directory as workdir");
  output.writer = {};
  std::string text;
  std::array<char, 16384> buffer;
  while (const auto count = os::read_some(output.reader.get(), buffer).value_or(0))
    text.append(buffer.data(), count);
  text = std::string{trim(text)};
  if (wait_for_exit(*child) != 0)
    return fail(ec::failed, text, "check the URL; a private repository needs GIT_TOKEN or GIT_SSH_KEY_PATH");
  return text;
}

/// Only the last commit, unless the server cannot cut history short.
result<std::string> clone_tip(const std::string& url, const std::string& ref, const std::string& path) {
  std::vector<std::string> words{"clone", "--depth=1", "--quiet", "--no-local", "--template="};
  if (!ref.empty())
    words.push_back("--branch=" + ref);
  words.insert(words.end(), {"--", url, path});
  auto cloned = run_git(words);
  if (cloned || !cloned.error().message.contains("shallow"))
    return cloned;
  words.erase(words.begin() + 1);
  return run_git(words);
}

bool could_be_commit(std::string_view ref) {
  return ref.size() >= 4 && to_lower(ref).find_first_not_of("0123456789abcdef") == std::string::npos;
}

} // namespace

result<std::unique_ptr<git_checkout>> git_checkout::fetch(const git_source& source) {
  const auto shown = without_credentials(source.url);
  if (source.url.contains('\0') || source.ref.contains('\0'))
    return fail(ec::invalid, "the URL and the ref of a git workdir cannot hold a NUL byte");
  show_progress("fetching " + shown);
  auto checkout = std::make_unique<git_checkout>();
  ALOFT_TRY(checkout->make_directory());
  if (auto done = checkout->check_out(os::expand_home(source.url), source.ref); !done) {
    done.error().message = fmt::format("cannot fetch {}: {}", quote(shown), done.error().message);
    return fail(done.error());
  }
  if (shown != source.url)
    ALOFT_TRY(run_git({"-C", checkout->path(), "remote", "set-url", "--", "origin", shown}));
  if (os::exists(checkout->path() + "/.gitmodules"))
    notice("the submodules of " + quote(shown) +
           " are not fetched; run `git submodule update --init` in setup");
  end_progress();
  return checkout;
}

git_checkout::~git_checkout() {
  lifeline_ = {};
  if (cleaner_ != 0)
    wait_for_exit(cleaner_);
}

result<void> git_checkout::make_directory() {
  ALOFT_LET(lifeline, make_pipe());
  directory_ = absolute_path(os::environment_variable("TMPDIR").value_or("/tmp")) + "/aloft-git-XXXXXX";
  if (::mkdtemp(directory_.data()) == nullptr)
    return os::fail_with_errno("make the directory", directory_);
  // A process of its own, so that Ctrl-C or a kill leaves no copy of a private repository behind.
  ALOFT_LET(cleaner, spawn({.words = {"/bin/sh", "-c", R"(read -r _; rm -rf -- "$0")", directory_},
                            .input = lifeline.reader.get(),
                            .detached = true}));
  cleaner_ = cleaner;
  lifeline_ = std::move(lifeline.writer);
  return {};
}

result<void> git_checkout::check_out(const std::string& url, const std::string& ref) {
  if (ref.empty() || ref == "HEAD") {
    ALOFT_TRY(clone_tip(url, "", path()));
    ALOFT_LET(branch, run_git({"-C", path(), "branch", "--show-current"}));
    if (!branch.empty()) {
      envs_["GIT_BRANCH"] = branch;
      return {};
    }
    ALOFT_LET(commit, run_git({"-C", path(), "rev-parse", "HEAD"}));
    envs_["GIT_COMMIT_HASH"] = commit;
    return {};
  }

  ALOFT_LET(listing, run_git({"ls-remote", "--heads", "--tags", "--", url}));
  listing += '\n';
  for (const auto& [folder, variable] : {std::pair{"heads", "GIT_BRANCH"}, std::pair{"tags", "GIT_TAG"}}) {
    if (!listing.contains(fmt::format("\trefs/{}/{}\n", folder, ref)))
      continue;
    ALOFT_TRY(clone_tip(url, ref, path()));
    envs_[variable] = ref;
    return {};
  }

  const auto unknown = fail(ec::not_found, "it has no branch, tag or commit " + quote(ref));
  if (!could_be_commit(ref))
    return unknown;
  // Only a whole history can tell what an abbreviated hash stands for.
  ALOFT_TRY(run_git({"clone", "--quiet", "--no-local", "--template=", "--no-checkout", "--", url, path()}));
  const auto commit = run_git({"-C", path(), "rev-parse", "--quiet", "--verify", ref + "^{commit}"});
  if (!commit)
    return unknown;
  ALOFT_TRY(run_git({"-C", path(), "checkout", "--quiet", "--detach", *commit}));
  envs_["GIT_COMMIT_HASH"] = *commit;
  return {};
}

std::string without_credentials(const std::string& url) {
  if (const auto lower = to_lower(url); !lower.starts_with("http://") && !lower.starts_with("https://"))
    return url;
  const auto authority = url.find("//") + 2;
  const auto at = url.substr(0, url.find('/', authority)).rfind('@');
  return at == std::string::npos ? url : url.substr(0, authority) + url.substr(at + 1);
}

} // namespace aloft::ctl
