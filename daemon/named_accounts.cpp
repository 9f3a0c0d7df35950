#include "daemon/named_accounts.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "daemon/planner.hpp"

namespace aloft::daemon {

account_pattern::account_pattern(std::string_view text) {
  const auto slash = text.find('/');
  provider = to_lower(text.substr(0, slash));
  if (provider == "k8s")
    provider = "kubernetes";
  if (slash != std::string_view::npos && text.substr(slash + 1) != "*")
    account = text.substr(slash + 1);
}

awaitable<result<std::vector<account>>> accounts_named(const services& daemon, account_pattern wanted,
                                                       const config& settings, const caller& by) {
  const auto& kinds = daemon.providers.kinds();
  const auto kind = std::ranges::find(kinds, wanted.provider, &provider_kind::name);
  if (kind == kinds.end())
    co_return fail(no_such_provider(daemon, wanted.provider));
  ALOFT_CO_TRY(check_allowed(**kind, settings, by));
  ALOFT_CO_LET(accounts, co_await (*kind)->accounts(settings));
  std::erase_if(accounts,
                [&](const account& one) { return !wanted.account.empty() && one.name != wanted.account; });
  if (accounts.empty())
    co_return fail(ec::not_found,
                   fmt::format("{} has no account or context {} that may be used", wanted.provider,
                               quote(wanted.account)),
                   "a bare `aloftctl check` lists those that may");
  co_return std::move(accounts);
}

} // namespace aloft::daemon
