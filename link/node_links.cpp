#include "link/node_links.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "link/bucket_supply.hpp"
#include "link/connection.hpp"
#include "link/step_files.hpp"

namespace aloft::link {
namespace {

using call = connection::call;

std::uint32_t seconds_on_wire(std::chrono::seconds time) {
  constexpr std::chrono::seconds longest = 24h * 365 * 10;
  return static_cast<std::uint32_t>(std::clamp(time, 0s, longest).count());
}

/// Takes the step's script and variables, which a waiting call need not hold.
std::string run_frame(const call& waiting, step& work) {
  protocol::run order{.call = waiting.id(),
                      .step = name_on_node(work.id),
                      .is_setup = work.id.stage == stage::setup,
                      .script = std::exchange(work.script, {}),
                      .spares_leftovers = work.id.stage == stage::setup || work.spares_leftovers};
  for (const auto& files : work.files)
    order.files.push_back({files.target, files.manifest});
  for (auto& [name, value] : std::exchange(work.environment, {}))
    order.environment.push_back({name, std::move(value)});
  for (const auto& use : work.buckets)
    order.buckets.push_back(on_wire(use));
  if (const auto& why = work.obstacle)
    order.obstacle = {why->message + (why->hint.empty() ? "" : "; " + why->hint), !may_work_again(*why)};
  if (!waiting.muted)
    order.offset = waiting.offset;
  return protocol::encode(std::move(order));
}

awaitable<result<void>> send_pack(io::event_loop& loop, call& waiting, step_files& files,
                                  std::vector<std::string> hashes) {
  ALOFT_CO_LET(source, co_await loop.offload([&] { return files.pack_of(std::move(hashes)); }));
  // Each trip to the pool leaves the line idle, so it fetches several pieces.
  constexpr size_t pieces_in_a_read = 8;
  std::string read;
  std::string_view unsent;
  // A cancel ends the call in the middle of its pack.
  while (!waiting.outcome) {
    if (unsent.empty()) {
      ALOFT_CO_LET(more, co_await loop.offload(
                             [&] { return source->read(pieces_in_a_read * protocol::piece_bytes); }));
      unsent = read = std::move(more);
    }
    co_await waiting.link().flush();
    const auto piece = unsent.substr(0, protocol::piece_bytes);
    waiting.link().send(protocol::encode(protocol::pack{waiting.id(), std::string{piece}}));
    if (piece.empty())
      break;
    unsent.remove_prefix(piece.size());
  }
  co_return result<void>{};
}

/// For a call that the agent accepts or refuses.
awaitable<result<void>> ask(call& waiting, protocol::to_agent request) {
  ALOFT_CO_TRY(co_await waiting.link().ready());
  waiting.link().send(protocol::encode(request));
  while (!waiting.outcome)
    co_await waiting.changed.wait();
  ALOFT_CO_TRY(*waiting.outcome);
  co_return result<void>{};
}

/// Returns when the log can go on, which is true, or has been ended for good.
awaitable<result<bool>> await_disk(const node_links::dependencies& needs, step_id log) {
  const auto deadline = std::chrono::steady_clock::now() + needs.disk_patience;
  while (true) {
    ALOFT_CO_LET(logged, needs.logs.end(log));
    if (logged.full || !needs.logs.is_disk_short())
      co_return !logged.full;
    if (std::chrono::steady_clock::now() >= deadline)
      ALOFT_CO_TRY(co_await needs.loop.offload([&] { return needs.logs.give_up(log); }));
    else
      co_await io::sleep_for(500ms);
  }
}

/// Serves the call until it has an outcome, or its output is refused.
awaitable<void> follow(const node_links::dependencies& needs, call& waiting, const step& work,
                       std::function<void()>& on_started) {
  step_files files{needs.uploads, work};
  while (true) {
    if (waiting.started && on_started)
      std::exchange(on_started, {})();
    if (waiting.outcome || waiting.was_cut_off)
      co_return;
    if (!waiting.lacking) {
      co_await waiting.changed.wait();
      continue;
    }
    const auto sent = co_await send_pack(needs.loop, waiting, files, *std::exchange(waiting.lacking, {}));
    if (sent)
      continue;
    const auto& why = sent.error();
    // The node has the last word, since another call may have started the step meanwhile.
    if (why.code == ec::not_found || why.code == ec::invalid || why.code == ec::unsupported)
      waiting.link().send(protocol::encode(
          protocol::abandon{waiting.id(), "the daemon has lost the job's files: " + why.message}));
    else
      waiting.link().close({ec::unavailable, "cannot send a job's files: " + why.message, why.hint});
  }
}

} // namespace

class node_links::impl {
public:
  explicit impl(dependencies needs) : context{new link_context{std::move(needs)}} {}

  ~impl() {
    for (const auto& [node, link] : std::exchange(links, {}))
      link->close({ec::unavailable, "the daemon is stopping"});
  }

  std::shared_ptr<connection> link_to(const node_ref& node, bool is_first_link = false) {
    if (const auto found = links.find(node); found != links.end())
      return found->second;
    auto link = std::make_shared<connection>(context, node, is_first_link);
    links.emplace(node, link);
    link->open([this, node] { links.erase(node); });
    return link;
  }

  std::shared_ptr<link_context> context;
  /// Only those that are open, or being opened.
  std::map<node_ref, std::shared_ptr<connection>> links;
};

node_links::node_links(dependencies needs) : impl_{std::make_unique<impl>(std::move(needs))} {}

node_links::~node_links() = default;

awaitable<result<void>> node_links::attach(node_ref node) {
  const call waiting{impl_->link_to(node, true)};
  co_return co_await waiting.link().ready();
}

awaitable<result<void>> node_links::renew(node_ref node) {
  const call waiting{impl_->link_to(node)};
  co_return co_await waiting.link().ready();
}

awaitable<result<step_end>> node_links::run(node_ref node, step work, std::function<void()> on_started) {
  const auto context = impl_->context;
  auto& needs = context->needs;
  call waiting{impl_->link_to(node)};
  ALOFT_CO_TRY(co_await waiting.link().ready());

  // An agent that ends calls without reading them must not make their frames pile up.
  co_await waiting.link().flush();
  // Should another call be appending to this log, the store drops what it has already.
  ALOFT_CO_LET(logged, co_await needs.loop.offload([&] { return needs.logs.end(work.id); }));
  waiting.log = work.id;
  waiting.offset = logged.size_bytes;
  waiting.muted = logged.full;
  auto frame = run_frame(waiting, work);
  if (constexpr auto limit = protocol::max_frame_bytes<protocol::to_agent>; frame.size() > limit)
    co_return step_end{.reason = fmt::format("the script and its variables exceed {} MiB", limit >> 20)};
  waiting.link().send(std::move(frame));

  co_await follow(needs, waiting, work, on_started);
  if (std::exchange(waiting.was_cut_off, false)) {
    ALOFT_CO_LET(can_go_on, co_await await_disk(needs, work.id));
    if (can_go_on)
      co_return fail(ec::unavailable, "the job's output had to wait for room on the daemon's disk");
    co_await follow(needs, waiting, work, on_started);
  }
  if (*waiting.outcome) {
    // They would be cancelled and asked after again, without end.
    if (work.id.stage == stage::run && !work.spares_leftovers)
      (*waiting.outcome)->left_processes = false;
    ALOFT_CO_TRY(co_await needs.loop.offload([&] { return needs.logs.sync(work.id); }));
    waiting.link().send(protocol::encode(protocol::collected{name_on_node(work.id)}));
  }
  co_return *waiting.outcome;
}

awaitable<result<void>> node_links::cancel(node_ref node, step_id which, std::chrono::seconds grace) {
  // Whoever cancels a job wants its GPUs back more than its last output.
  if (const auto& needs = impl_->context->needs; needs.logs.is_disk_short())
    (void)co_await needs.loop.offload([&] { return needs.logs.give_up(which); });
  call waiting{impl_->link_to(node)};
  co_return co_await ask(waiting,
                         protocol::cancel{waiting.id(), name_on_node(which), seconds_on_wire(grace)});
}

awaitable<result<void>> node_links::arm(node_ref node, std::optional<fallback> setting) {
  const auto& needs = impl_->context->needs;
  const auto means = needs.provider_of(node.account).layout(node).self_stop;
  if (means == self_stop::never)
    co_return result<void>{};
  call waiting{impl_->link_to(node)};
  protocol::arm order{waiting.id()};
  if (setting)
    order.setting = {.ends_pod = means == self_stop::end_pod,
                     .counts_sessions = setting->counts_sessions,
                     .after_seconds = seconds_on_wire(setting->after),
                     .uncollected_seconds = seconds_on_wire(needs.uncollected_patience)};
  co_return co_await ask(waiting, order);
}

void node_links::close(const node_ref& node) {
  if (const auto found = impl_->links.find(node); found != impl_->links.end())
    found->second->close({ec::unavailable, fmt::format("the link to {} was closed", quote(node.name))});
}

} // namespace aloft::link
