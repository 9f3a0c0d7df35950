#include "agent/survey.hpp"

#include <csignal>
#include <set>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/exec.hpp"

namespace aloft::agent {
namespace {

protocol::to_daemon find_lacking(const node& here, const std::vector<protocol::file_set>& files) {
  protocol::lacking found;
  std::set<std::string> seen;
  for (const auto& each : files) {
    const auto missing = here.files().missing(each.manifest);
    if (!missing)
      return protocol::refused{.reason = missing.error().message};
    for (const auto& hash : *missing)
      if (found.hashes.size() < protocol::max_lacking_hashes && seen.insert(hash).second)
        found.hashes.push_back(hash);
  }
  return found;
}

} // namespace

result<std::unique_ptr<survey>> survey::start(const node& here,
                                              const std::vector<protocol::file_set>& files) {
  ALOFT_LET(ends, open_pipe());
  const pid_t child = ::fork();
  if (child < 0)
    return os::fail_with_errno("start a process");
  if (child == 0) {
    arrange_descriptors({{ends.writer.get(), STDOUT_FILENO}});
    (void)os::write_all(STDOUT_FILENO, protocol::encode(find_lacking(here, files)));
    ::_exit(0);
  }
  return std::make_unique<survey>(child, std::move(ends.reader));
}

survey::~survey() {
  ::kill(child_, SIGKILL);
  ::waitpid(child_, nullptr, 0);
}

result<std::optional<std::vector<std::string>>> survey::read() {
  std::string bytes(protocol::piece_bytes, '\0');
  ALOFT_LET(count, os::read_some(pipe_.get(), bytes));
  if (count == 0)
    return fail(ec::failed, "the process that looks for them was killed");
  frames_.append({bytes.data(), count});
  ALOFT_LET(answer, frames_.next());
  if (!answer)
    return std::nullopt;
  if (const auto* refusal = std::get_if<protocol::refused>(&*answer))
    return fail(ec::failed, refusal->reason);
  return std::move(std::get<protocol::lacking>(*answer).hashes);
}

} // namespace aloft::agent
