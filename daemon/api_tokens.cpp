#include <fmt/core.h>

#include "core/base/text.hpp"
#include "daemon/api.hpp"
#include "os/system.hpp"

namespace aloft::daemon {
namespace {

using storage::token_record;

constexpr double most_token_days = 3650;
constexpr size_t longest_name = 100;
constexpr duration session_life = 12h;

/// Or whoever got hold of a browser's session could make it last.
result<void> check_is_no_session(const api_call& call) {
  if (call.token && call.token->is_session)
    return fail(ec::forbidden, "a session of the dashboard cannot make tokens", "use aloftctl");
  return {};
}

/// Only an admin's token can make one that outlasts it.
timestamp end_of_token(const api_call& call, duration life) {
  const auto end = os::now() + life;
  return call.token && !call.by.is_admin ? std::min(end, call.token->view.expires_at) : end;
}

awaitable<result<storage::user_record>> find_holder(api_call& call, std::optional<std::string> name) {
  auto& users = call.daemon.users;
  if (!name || name == call.by.who.name)
    co_return storage::user_record{call.by.who.uid, call.by.who.name};
  if (!call.by.is_admin)
    co_return fail(ec::forbidden, "only an admin can make a token for somebody else");
  auto record = co_await users.named(*name);
  if (!record || record->is_removed)
    co_return fail(ec::not_found, fmt::format("there is no user {}", quote(*name)),
                   "`aloftctl users add NAME` adds one");
  if (const auto they = co_await users.of(record->uid); they.has_daemon_rights && !call.by.has_daemon_rights)
    co_return fail(ec::forbidden,
                   fmt::format("a token of {} would have the daemon's own rights", quote(*name)),
                   "only root and the daemon's user can make one");
  co_return std::move(*record);
}

api_reply reply_with_token(api_call& call, token_record wanted) {
  storage::batch changes;
  ALOFT_CO_LET(made, call.daemon.tokens.issue(wanted, changes));
  if (call.audited)
    call.announce("make a token", fmt::format("{} for {}", made.id, wanted.view.user));
  ALOFT_CO_TRY(co_await call.daemon.store(std::move(changes)));
  co_return co_await call.reply(made);
}

} // namespace

api_reply list_tokens(api_call& call) {
  ALOFT_CO_LET(all_users, call.flag("all_users"));
  std::vector<api::token> views;
  for (auto& one : call.daemon.tokens.all())
    if (one.uid == call.by.who.uid || (all_users && call.by.is_admin))
      views.push_back(std::move(one.view));
  co_return co_await call.reply(views);
}

api_reply issue_token(api_call& call) {
  ALOFT_CO_TRY(check_is_no_session(call));
  ALOFT_CO_LET(order, co_await call.body<api::token_order>());
  if (order.days <= 0 || order.days > most_token_days)
    co_return fail(ec::invalid, fmt::format("a token lasts for more than 0 and at most {} days, not {}",
                                            most_token_days, order.days));
  if (order.name.size() > longest_name)
    co_return fail(ec::invalid, fmt::format("a token's name has at most {} bytes", longest_name));
  ALOFT_CO_LET(holder, co_await find_holder(call, order.user));
  const auto life = std::chrono::duration_cast<duration>(order.days * std::chrono::days{1});
  token_record wanted{{.user = holder.name, .name = order.name, .expires_at = end_of_token(call, life)},
                      holder.uid};
  if (call.token && !call.by.is_admin)
    wanted.parent = call.token->view.id;
  co_return co_await reply_with_token(call, std::move(wanted));
}

api_reply revoke_token(api_call& call) {
  const auto& id = call.arguments.at(0);
  storage::batch changes;
  call.daemon.tokens.revoke(
      [&](const token_record& one) {
        return one.view.id == id && (call.by.is_admin || one.uid == call.by.who.uid);
      },
      &call, changes);
  if (changes.empty())
    co_return fail(ec::not_found, "there is no token with that id", "`aloftctl users tokens` lists yours");
  // Only now is it known to be an id, and not the token itself.
  call.announce("revoke a token", id);
  ALOFT_CO_TRY(co_await call.daemon.store(std::move(changes)));
  co_return co_await call.http.reply(204, "");
}

api_reply issue_ticket(api_call& call) {
  ALOFT_CO_TRY(check_is_no_session(call));
  ALOFT_CO_LET(url, call.daemon.listener.url());
  token_record session{
      .view = {.user = call.by.who.name, .name = "dashboard", .expires_at = os::now() + session_life},
      .uid = call.by.who.uid,
      .is_session = true};
  if (call.token) {
    session.parent = call.token->view.id;
    session.view.expires_at = std::min(session.view.expires_at, call.token->view.expires_at);
  }
  const api::ticket made{call.daemon.tokens.make_ticket(std::move(session)), url};
  co_return co_await call.reply(made);
}

api_reply open_session(api_call& call) {
  ALOFT_CO_LET(text, co_await call.read_body(1024));
  ALOFT_CO_LET(shown, from_json<api::ticket>(text, unknown_keys::refuse));
  ALOFT_CO_LET(session, call.daemon.tokens.redeem(shown.ticket_));
  co_return co_await reply_with_token(call, std::move(session));
}

} // namespace aloft::daemon
