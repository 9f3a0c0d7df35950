#include <unistd.h>

#include <fmt/core.h>

#include "actors/log.hpp"
#include "core/base/text.hpp"
#include "core/base/version.hpp"
#include "daemon/api.hpp"
#include "daemon/named_accounts.hpp"
#include "daemon/planner.hpp"

namespace aloft::daemon {
namespace {

result<void> check_admin(const caller& by, std::string_view action) {
  if (by.is_admin)
    return {};
  return fail(ec::forbidden, fmt::format("only an admin can {} the daemon", action),
              "admins are root, the daemon's user and daemon.admins");
}

api::account_check report(std::string provider, const std::string& account,
                          const result<std::string>& outcome) {
  api::account_check check{std::move(provider), unless_empty(account), outcome.has_value(),
                           outcome ? *outcome : outcome.error().message};
  if (!outcome && !outcome.error().hint.empty())
    check.hint = outcome.error().hint;
  return check;
}

/// Checks accounts side by side, so that a dead one delays no other.
class check_run {
public:
  check_run(api_call& call, config settings) : call_{call}, settings_{std::move(settings)} {}

  awaitable<void> add(account_pattern wanted) {
    if (const auto started = co_await start(wanted); !started)
      results_->checks.push_back(report(wanted.provider, wanted.account, fail(started.error())));
  }

  awaitable<std::vector<api::account_check>> finish() {
    while (results_->pending > 0)
      co_await results_->changed.wait();
    co_return results_->checks;
  }

private:
  struct results {
    std::vector<api::account_check> checks;
    int pending = 0;
    io::condition changed;
  };

  awaitable<result<void>> start(const account_pattern& wanted) {
    auto& providers = call_.daemon.providers;
    ALOFT_CO_LET(accounts, co_await accounts_named(call_.daemon, wanted, settings_, call_.by));
    for (const auto& one : accounts) {
      ++results_->pending;
      results_->checks.push_back(
          report(one.provider, one.name, fail(ec::failed, "the check ended with an internal error")));
      call_.daemon.loop.spawn(check_one(providers.of(one), one, results_, results_->checks.size() - 1));
    }
    co_return result<void>{};
  }

  static awaitable<void> check_one(provider& opened, account which, std::shared_ptr<results> all,
                                   size_t position) {
    const auto done = actors::on_completion([all] {
      --all->pending;
      all->changed.notify_all();
    });
    const auto outcome = co_await opened.check();
    all->checks[position] = report(which.provider, which.name, outcome);
  }

  api_call& call_;
  config settings_;
  std::shared_ptr<results> results_ = std::make_shared<results>();
};

} // namespace

api_reply get_daemon(api_call& call) {
  const auto& daemon = call.daemon;
  return call.reply(api::daemon{::getpid(), std::string{version()}, daemon.socket_path, daemon.home.root,
                                daemon.state.identity(), daemon.held});
}

api_reply stop_daemon(api_call& call) {
  ALOFT_CO_TRY(check_admin(call.by, "stop"));
  actors::log(actors::severity::info, "", "", "stopping, as " + call.by.who.name + " asks");
  const auto replied = co_await get_daemon(call);
  call.daemon.loop.stop();
  co_return replied;
}

api_reply resume_daemon(api_call& call) {
  ALOFT_CO_TRY(check_admin(call.by, "resume"));
  auto& daemon = call.daemon;
  if (daemon.held) {
    // On this thread, so that two calls cannot replace the stamp at once. It happens once in a daemon's life.
    ALOFT_CO_TRY(daemon.state.claim());
    daemon.held = false;
    daemon.control->resume();
    actors::log(actors::severity::info, "", "", "resumed by " + call.by.who.name);
  }
  co_return co_await get_daemon(call);
}

api_reply get_health(api_call& call) {
  if (const auto health = co_await call.daemon.check_health(); !health)
    co_return fail(ec::unavailable, health.error().message, health.error().hint);
  co_return co_await call.http.reply(200, R"({"ok":true})");
}

api_reply check_providers(api_call& call) {
  ALOFT_CO_LET(query, co_await call.body<api::check_query>());
  ALOFT_CO_LET(settings, co_await call.daemon.loop.offload([&]() -> result<config> {
    ALOFT_LET(own, read_config(call.daemon.home));
    return load_config(own, query.config_files);
  }));
  ALOFT_CO_TRY(check_privileges(settings, call.by));
  if (query.providers.empty())
    for (const auto& kind : call.daemon.providers.kinds())
      query.providers.emplace_back(kind->name());
  check_run run{call, std::move(settings)};
  for (const auto& wanted : query.providers)
    co_await run.add(account_pattern{wanted});
  co_return co_await call.reply(co_await run.finish());
}

} // namespace aloft::daemon
