#include "agent/supervisor.hpp"

#include <algorithm>
#include <csignal>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/core.h>

#include "agent/buckets/flush.hpp"
#include "agent/exec.hpp"
#include "agent/fallback.hpp"
#include "agent/processes.hpp"
#include "agent/protocol/frames.hpp"
#include "agent/shell.hpp"
#include "core/base/concealment.hpp"
#include "core/base/time.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace aloft::agent {
namespace {

using clock = std::chrono::steady_clock;

/// What a supervisor is started with.
constexpr int order_number = 3;
constexpr int lock_number = 4;
constexpr int listener_number = 5;

/// What a script leaves is often a `tee` that is about to finish, with the last of the output.
constexpr auto settling_time = 200ms;
constexpr auto leftover_grace = 2s;
/// For a SIGTERM to the supervisor itself, as when the machine shuts down.
constexpr auto shutdown_grace = 10s;
constexpr auto kill_interval = 100ms;
constexpr auto flush_interval = 50ms;
/// For what a script's leftovers wrote. Their short grace is no measure of that, since the job may succeed.
constexpr auto late_flush_patience = 10min;
/// Nobody fetches what a script's leftovers print after its end.
constexpr std::uint64_t max_late_output_bytes = 16 << 20;

constexpr std::string_view plain_shell_notice =
    "aloft: ~/.bashrc exits or starts another shell, so the script runs without it\n";

constexpr std::string_view gap_notice = "\naloft: output is missing here, because the node's disk was full\n";

class supervisor {
public:
  supervisor(const node& here, const step_directory& step, protocol::run work)
      : here_{here}, step_{step}, work_{std::move(work)} {}

  void run() {
    if (const auto begun = begin(); !begun)
      state_.reason = begun.error().message;
    while (reap()) {
      meet_deadlines();
      if (!std::exchange(may_have_missed_exit_, false))
        await_events(settle_at_ ? settle_at_ : kill_at_);
    }
    end(phase::finished);
  }

private:
  result<void> begin() {
    ALOFT_TRY(check_node_is_open(here_));
    mounts_.emplace(here_, work_.buckets);
    if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
      return os::fail_with_errno("adopt the step's orphans");
    sigset_t handled;
    ::sigemptyset(&handled);
    for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP})
      ::sigaddset(&handled, number);
    ::sigprocmask(SIG_BLOCK, &handled, nullptr);
    signals_ = os::descriptor{::signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (!signals_)
      return os::fail_with_errno("watch for signals");
    ::fcntl(listener_number, F_SETFL, O_NONBLOCK);

    ALOFT_LET(file, os::open_file(step_.output(), O_WRONLY | O_CREAT | O_APPEND));
    file_ = std::move(file);
    // Given the file itself, a script that opened /dev/stdout would truncate it. We keep the pipe's other
    // end too, so that it never reads as closed.
    ALOFT_LET(output, open_pipe());
    output_ = std::move(output);
    ALOFT_LET(reports, open_pipe());
    reports_ = std::move(reports);
    return start_worker();
  }

  result<void> start_worker() {
    reported_.clear();
    const bool is_first_try = tries_++ == 0;
    const pid_t child = ::fork();
    if (child < 0)
      return os::fail_with_errno("start a process");
    if (child == 0)
      become_worker({here_, step_, work_, is_first_try, output_.writer.get(), reports_.writer.get()});
    worker_ = child;
    return {};
  }

  /// False once no descendant is left: orphans become our children, so having none proves it.
  bool reap() {
    int status = 0;
    pid_t child = 0;
    while ((child = ::waitpid(-1, &status, WNOHANG | __WALL)) > 0)
      if (child == worker_)
        on_worker_exit(os::exit_code_of(status));
    return child == 0;
  }

  void on_worker_exit(int code) {
    worker_ = 0;
    read_reports();
    const bool has_laid_files = reported_.starts_with(report::files_laid);
    if (const auto mark = reported_.find(report::failed); mark != std::string::npos) {
      state_.reason = reported_.substr(mark + 1);
    } else if (state_.script_started && kill_at_ && (was_signalled_ || os::exists(here_.drained()))) {
      // A script that saves a checkpoint and exits with 0 has not finished its work.
      state_.reason = protocol::interruption::shutdown;
    } else if (state_.script_started) {
      state_.exit_code = static_cast<std::uint8_t>(code);
    } else if (has_laid_files && !work_.script) {
      state_.script_started = true;
      state_.exit_code = 0;
    } else if (kill_at_) {
      state_.reason = "it was stopped before its script started";
    } else if (has_laid_files && tries_ == 1) {
      keep(plain_shell_notice);
      const auto again = start_worker();
      if (again)
        return;
      state_.reason = again.error().message;
    } else {
      state_.reason = fmt::format("it ended with status {} before its script started", code);
    }
    if (!kill_at_)
      settle_at_ = clock::now() + settling_time;
  }

  void stop(clock::duration grace) {
    read_reports();
    // There is nothing to save yet, and a bash that is still starting would ignore SIGTERM and go on.
    if (!state_.script_started)
      grace = 0s;
    else if (!kill_at_)
      signal_descendants(SIGTERM);
    kill_at_ = std::min(kill_at_.value_or(clock::time_point::max()), clock::now() + grace);
    settle_at_.reset();
  }

  /// As opposed to the end of what the script has left.
  void interrupt(clock::duration grace) {
    const bool only_tidies_up = state_.has_ended() && !was_signalled_ && !os::exists(here_.drained());
    flush_until_ = std::min(flush_until_, clock::now() + (only_tidies_up ? late_flush_patience : grace));
    stop(grace);
  }

  /// The agent is not told which of the variables are secrets.
  secret_parts possible_secrets() const {
    secret_parts parts;
    for (const auto& one : work_.environment)
      add_secret(parts, one.value);
    return parts;
  }

  /// A script that has failed keeps its own code, since that is the first cause.
  void flush_mounts() {
    while (state_.script_started && mounts_) {
      auto done = mounts_->are_flushed();
      if (done && !*done && clock::now() >= flush_until_)
        done = fail(ec::failed, "it was stopped before all that it wrote had reached its buckets");
      if (!done && state_.exit_code == 0) {
        state_.exit_code.reset();
        state_.reason = done.error().message;
      }
      if (!done)
        keep(fmt::format("aloft: the job's mounts are not flushed: {}\n",
                         concealed(done, possible_secrets()).error().message));
      if (!done || *done)
        break;
      await_events(clock::now() + flush_interval);
      may_have_missed_exit_ = true;
    }
  }

  void meet_deadlines() {
    if (settle_at_ && clock::now() >= *settle_at_) {
      settle_at_.reset();
      if (work_.spares_leftovers)
        end(phase::ended);
      else
        stop(leftover_grace);
    }
    if (kill_at_ && clock::now() >= *kill_at_) {
      signal_descendants(SIGKILL);
      kill_at_ = clock::now() + kill_interval;
    }
  }

  void await_events(std::optional<clock::time_point> deadline) {
    std::vector<pollfd> watched{{signals_.get(), POLLIN},
                                {output_.reader.get(), POLLIN},
                                {reports_.reader.get(), POLLIN},
                                {listener_number, POLLIN}};
    for (const auto& line : lines_)
      watched.push_back({line.get(), POLLIN});
    int timeout_ms = -1;
    if (deadline)
      timeout_ms =
          static_cast<int>(std::clamp<std::int64_t>((*deadline - clock::now()) / 1ms + 1, 0, 3'600'000));
    if (::poll(watched.data(), watched.size(), timeout_ms) <= 0)
      return;

    if (watched[0].revents != 0)
      read_signals();
    if (watched[2].revents != 0)
      read_reports();
    if (watched[1].revents != 0)
      keep_output();
    if (std::any_of(watched.begin() + 3, watched.end(), [](const pollfd& each) { return each.revents != 0; }))
      serve_lines();
  }

  void read_signals() {
    signalfd_siginfo signal{};
    while (::read(signals_.get(), &signal, sizeof signal) > 0)
      if (signal.ssi_signo == SIGTERM) {
        was_signalled_ = true;
        interrupt(shutdown_grace);
      }
  }

  void serve_lines() {
    while (os::descriptor line{::accept4(listener_number, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
      lines_.push_back(std::move(line));
      // It may have missed news while it waited to be accepted.
      ring(lines_.back());
    }
    for (auto& line : lines_) {
      stop_request request;
      const auto count = ::recv(line.get(), &request, sizeof request, 0);
      if (count == sizeof request)
        interrupt(std::chrono::seconds{request.grace_seconds});
      else if (count >= 0 || errno != EAGAIN)
        line = {};
    }
    std::erase_if(lines_, [](const os::descriptor& line) { return !line; });
  }

  /// All that the pipe holds now, and no more.
  static std::string take_from(const os::descriptor& pipe) {
    int waiting = 0;
    ::ioctl(pipe.get(), FIONREAD, &waiting);
    std::string bytes(waiting, '\0');
    bytes.resize(os::read_some(pipe.get(), bytes).value_or(0));
    return bytes;
  }

  void read_reports() {
    reported_ += take_from(reports_.reader);
    if (state_.script_started ||
        !reported_.starts_with(std::string{report::files_laid, report::script_started}))
      return;
    state_.script_started = true;
    publish(phase::running);
  }

  void keep_output() { keep(take_from(output_.reader)); }

  void keep(std::string_view bytes) {
    if (state_.has_ended())
      late_output_bytes_ += bytes.size();
    if ((bytes.empty() && !has_gap_) || late_output_bytes_ > max_late_output_bytes)
      return;
    // With a full disk the output is lost, but the job is not held up.
    has_gap_ = (has_gap_ && !os::write_all(file_.get(), gap_notice)) || !os::write_all(file_.get(), bytes);
    ring_all();
  }

  void end(phase last) {
    keep_output();
    flush_mounts();
    // What a `run` has left may still write for its job. What a `setup` has left outlives it.
    if (last == phase::finished || work_.is_setup || state_.exit_code != 0)
      mounts_.reset();
    if (!state_.has_ended())
      state_.output_bytes = step_.output_bytes();
    publish(last);
  }

  void publish(phase now) {
    state_.phase = now;
    (void)step_.record(state_);
    ring_all();
  }

  /// A line that is full has news waiting already.
  static void ring(const os::descriptor& line) { ::send(line.get(), "", 1, MSG_NOSIGNAL); }
  void ring_all() const { std::ranges::for_each(lines_, ring); }

  const node& here_;
  const step_directory& step_;
  protocol::run work_;
  step_state state_;

  os::descriptor signals_;
  os::descriptor file_;
  pipe_ends output_;
  pipe_ends reports_;
  std::vector<os::descriptor> lines_;

  pid_t worker_ = 0;
  int tries_ = 0;
  std::string reported_;
  std::uint64_t late_output_bytes_ = 0;
  bool has_gap_ = false;
  bool was_signalled_ = false;
  std::optional<clock::time_point> settle_at_;
  /// Set once SIGTERM has been sent.
  std::optional<clock::time_point> kill_at_;

  /// Nothing after their last flush.
  std::optional<buckets::step_mounts> mounts_;
  clock::time_point flush_until_ = clock::time_point::max();
  /// A flush takes in signals, but reaps nothing.
  bool may_have_missed_exit_ = false;
};

result<protocol::run> read_order() {
  ALOFT_LET(frame, os::read_file(fmt::format("/proc/self/fd/{}", order_number)));
  ::close(order_number);
  protocol::frame_reader<protocol::to_agent> frames;
  frames.append(frame);
  ALOFT_LET(message, frames.next());
  if (auto* work = message ? std::get_if<protocol::run>(&*message) : nullptr)
    return std::move(*work);
  return fail(ec::invalid, "a supervisor was given no step");
}

void record_false_start(const step_directory& step, const failure& why) {
  (void)step.record({.phase = phase::finished, .reason = "cannot start its supervisor: " + why.message});
}

} // namespace

result<void> start_step(const node& here, const step_directory& step, const protocol::run& work) {
  ALOFT_LET(order, memory_file(protocol::encode(work)));
  ALOFT_LET(claim, step.claim());
  if (!claim)
    return {};
  const pid_t child = ::fork();
  const pid_t grandchild = child == 0 ? ::fork() : child;
  if (grandchild < 0)
    record_false_start(step, os::fail_with_errno("fork").error());
  if (grandchild == 0) {
    // A fresh program holds no other step's secrets, and shows in `ps` as what it is.
    ::setsid();
    arrange_descriptors({{order.get(), order_number},
                         {claim->lock.get(), lock_number},
                         {claim->listener.get(), listener_number}});
    auto variables = own_environment();
    variables[std::string{step_marker}] = step.path();
    record_false_start(step,
                       exec("/proc/self/exe", {"aloft-agent", "supervise", here.root, work.step}, variables));
  }
  if (child == 0)
    ::_exit(0);
  if (child > 0)
    ::waitpid(child, nullptr, 0);
  return {};
}

result<void> supervise(const node& here, const step_directory& step) {
  ALOFT_LET(work, read_order());
  ::prctl(PR_SET_NAME, "aloft-step");
  supervisor{here, step, std::move(work)}.run();
  return {};
}

} // namespace aloft::agent
