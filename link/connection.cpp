#include "link/connection.hpp"

#include <fmt/core.h>

#include "core/base/overloaded.hpp"
#include "core/base/text.hpp"

namespace aloft::link {
namespace {

constexpr size_t openings_per_account = 32;
/// A node that takes its agent drop by drop holds one of those.
constexpr duration longest_handshake = 10min;
constexpr size_t max_reason_bytes = 2000;

/// A text of the agent's, fit to be stored and shown.
std::string tamed(std::string_view reason) {
  return printable(reason.substr(0, max_reason_bytes));
}

void finish(call_state& call, result<step_end> outcome) {
  if (!call.outcome)
    call.outcome = std::move(outcome);
  call.changed.notify_all();
}

} // namespace

connection::call::call(std::shared_ptr<connection> link) : link_{std::move(link)}, id_{++link_->last_call_} {
  if (link_->calls_.empty() && link_->is_ready_) {
    if (link_->silent_since_)
      link_->silent_since_ = clock::now();
    link_->clocks_changed_.notify_all();
  }
  link_->calls_[id_] = this;
}

connection::call::~call() {
  link_->calls_.erase(id_);
  if (link_->calls_.empty()) {
    link_->idle_since_ = clock::now();
    link_->clocks_changed_.notify_all();
  }
}

connection::connection(std::shared_ptr<link_context> context, node_ref node, bool is_first_link)
    : context_{std::move(context)}, node_{std::move(node)}, is_first_link_{is_first_link} {}

void connection::open(std::function<void()> on_closed) {
  on_closed_ = std::move(on_closed);
  context_->needs.loop.spawn(live(shared_from_this()));
}

void connection::close(const failure& why) {
  if (closed_)
    return;
  const auto self = shared_from_this();
  closed_ = why;
  if (stream_)
    stream_->close();
  for (const auto& [id, waiting] : calls_)
    finish(*waiting, fail(why));
  state_changed_.notify_all();
  flushed_.notify_all();
  clocks_changed_.notify_all();
  on_closed_();
}

awaitable<result<void>> connection::ready() {
  while (!is_ready_ && !closed_)
    co_await state_changed_.wait();
  if (closed_)
    co_return fail(*closed_);
  co_return result<void>{};
}

void connection::send(std::string frame) {
  if (closed_)
    return;
  queue_ = queue_.empty() ? std::move(frame) : std::move(queue_) + frame;
  if (!std::exchange(is_writing_, true))
    context_->needs.loop.spawn(write_queue(shared_from_this()));
}

awaitable<void> connection::flush() {
  while (is_writing_ && !closed_)
    co_await flushed_.wait();
  // On a slow line a heartbeat is stuck behind bulk data, but that the data moves is as good a sign.
  if (silent_since_)
    silent_since_ = clock::now();
}

awaitable<void> connection::write_queue(std::shared_ptr<connection> self) {
  while (!self->queue_.empty() && !self->closed_) {
    const auto bytes = std::exchange(self->queue_, {});
    if (const auto written = co_await self->stream_->write(bytes); !written)
      self->close(self->broken(written.error().message));
  }
  self->is_writing_ = false;
  self->flushed_.notify_all();
}

awaitable<void> connection::live(std::shared_ptr<connection> self) {
  try {
    auto outcome = co_await self->connect();
    if (outcome)
      outcome = co_await self->read_until_failure();
    self->close(outcome.error());
  } catch (const std::exception& error) {
    // Its calls would otherwise wait for ever.
    self->close(self->broken(error.what()));
    throw;
  }
}

awaitable<result<void>> connection::connect() {
  auto& needs = context_->needs;
  auto& openings = context_->opening.try_emplace(node_.account, openings_per_account).first->second;
  const auto turn = co_await openings.acquire();
  if (closed_)
    co_return fail(*closed_);
  provider& cloud = needs.provider_of(node_.account);
  const auto layout = cloud.layout(node_);
  linger_ = cloud.link_linger();

  const agent_builds* builds = nullptr;
  if (layout.agent.empty()) {
    const auto loading = co_await context_->loading.acquire();
    if (!context_->builds) {
      ALOFT_CO_LET(loaded,
                   co_await needs.loop.offload([path = needs.agent] { return agent_builds::load(path); }));
      context_->builds = std::move(loaded);
    }
    builds = &*context_->builds;
  }

  silent_since_ = clock::now();
  needs.loop.spawn(keep_watch(shared_from_this()));
  auto stream = co_await cloud.execute(node_, agent_command(layout, builds, is_first_link_));
  if (!stream)
    co_return fail(builds != nullptr ? explain_missing_shell(stream.error(), node_.name) : stream.error());
  stream_ = std::move(*stream);
  if (closed_) {
    stream_->close();
    co_return fail(*closed_);
  }
  const auto note_progress = [this, until = clock::now() + longest_handshake] {
    silent_since_ = std::min(clock::now(), until);
  };
  ALOFT_CO_TRY(co_await shake_hands({*stream_, node_.name, builds, frames_, note_progress}));
  is_ready_ = true;
  state_changed_.notify_all();
  co_return result<void>{};
}

awaitable<result<void>> connection::read_until_failure() {
  while (!closed_) {
    auto message = frames_.next();
    if (!message)
      co_return fail(broken(message.error().message));
    if (!*message) {
      silent_since_ = clock::now();
      const auto bytes = co_await stream_->read();
      silent_since_.reset();
      if (!bytes || bytes->empty())
        co_return fail(broken(bytes ? "the agent has gone" : bytes.error().message));
      frames_.append(*bytes);
    } else if (const auto* piece = std::get_if<protocol::output>(&**message)) {
      ALOFT_CO_TRY(co_await store_output(*piece));
    } else {
      ALOFT_CO_TRY(note(std::move(**message)));
    }
  }
  co_return fail(*closed_);
}

/// Nothing is read meanwhile, so a slow disk holds the agent back, and an end follows its output.
awaitable<result<void>> connection::store_output(const protocol::output& piece) {
  auto* waiting = unfinished_call(piece.call);
  if (waiting == nullptr || waiting->muted)
    co_return result<void>{};
  if (!waiting->log || piece.offset != waiting->offset || piece.bytes.empty())
    co_return fail(broken("the agent sent output out of turn"));
  waiting->offset += piece.bytes.size();

  auto& needs = context_->needs;
  const step_id log = *waiting->log;
  const auto stored =
      co_await needs.loop.offload([&] { return needs.logs.append(log, piece.offset, piece.bytes); });
  if (!stored && stored.error().code != ec::no_space)
    co_return fail(ec::unavailable, stored.error().message, stored.error().hint);
  if (closed_)
    co_return fail(*closed_);
  if (needs.on_output)
    needs.on_output(log);
  if (waiting = unfinished_call(piece.call); !stored && waiting != nullptr) {
    waiting->muted = waiting->was_cut_off = true;
    waiting->changed.notify_all();
    send(protocol::encode(protocol::mute{piece.call}));
  }
  co_return result<void>{};
}

result<void> connection::note(protocol::to_daemon message) {
  // False if the message makes no sense for the call.
  const auto apply = overloaded{
      [](call_state& waiting, protocol::lacking& news) {
        waiting.lacking = std::move(news.hashes);
        return waiting.log && !waiting.lacking->empty() &&
               waiting.lacking->size() <= protocol::max_lacking_hashes;
      },
      [](call_state& waiting, protocol::started&) {
        waiting.started = true;
        return waiting.log.has_value();
      },
      [](call_state& waiting, protocol::ended& news) {
        if (!waiting.log || news.exit_code.has_value() != news.reason.empty())
          return false;
        waiting.outcome = step_end{news.exit_code, tamed(news.reason), news.left_processes,
                                   news.reason == protocol::interruption::shutdown ||
                                       news.reason == protocol::interruption::restart};
        return true;
      },
      [](call_state& waiting, protocol::accepted&) {
        if (!waiting.log)
          waiting.outcome = step_end{};
        return !waiting.log;
      },
      [this](call_state& waiting, protocol::refused& news) {
        waiting.outcome = fail(
            ec::failed, fmt::format("the agent on {} failed: {}", quote(node_.name), tamed(news.reason)));
        return true;
      },
      [](call_state&, protocol::output&) { return false; }};
  const auto take =
      overloaded{[](protocol::hello&) { return false; }, [](protocol::heartbeat&) { return true; },
                 [&](auto& news) {
                   auto* waiting = unfinished_call(news.call);
                   if (waiting == nullptr)
                     return true;
                   waiting->changed.notify_all();
                   return apply(*waiting, news);
                 }};
  if (!std::visit(take, message))
    return fail(broken("the agent sent a message out of turn"));
  return {};
}

awaitable<void> connection::keep_watch(std::shared_ptr<connection> self) {
  while (!self->closed_)
    if (const auto pause = self->check_clocks(); !self->closed_)
      co_await self->clocks_changed_.wait(pause);
}

duration connection::check_clocks() {
  const auto since = [now = clock::now()](clock::time_point then) {
    return std::chrono::floor<duration>(now - then);
  };
  if (is_ready_ && calls_.empty()) {
    if (since(idle_since_) >= linger_)
      close(broken("it was idle"));
    return linger_ - since(idle_since_);
  }
  const auto limit = context_->needs.silence_limit;
  const auto interval = limit / 3;
  const auto silence = silent_since_ ? since(*silent_since_) : duration::zero();
  if (silence >= limit)
    close(broken(fmt::format("no answer came for {:g} s", std::chrono::duration<double>{limit}.count())));
  if (silence < interval)
    return interval - silence;
  if (is_ready_)
    send(protocol::encode(protocol::to_agent{protocol::heartbeat{}}));
  return std::min(interval, limit - silence);
}

call_state* connection::unfinished_call(protocol::call_id id) {
  const auto found = calls_.find(id);
  return found == calls_.end() || found->second->outcome ? nullptr : found->second;
}

failure connection::broken(std::string_view what) const {
  if (stream_)
    return link_failure(*stream_, node_.name, what);
  return {ec::unavailable, fmt::format("cannot open a link to {}: {}", quote(node_.name), what)};
}

} // namespace aloft::link
