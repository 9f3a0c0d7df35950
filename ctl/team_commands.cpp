#include <fmt/core.h>

#include "core/api/team.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/client.hpp"
#include "ctl/commands.hpp"
#include "ctl/table.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

constexpr auto if_filled = table::column::if_filled;

struct budget_cells {
  explicit budget_cells(const api::budget& one)
      : gpus{fmt::format("{:g}{}", one.gpus, one.caps.gpus ? fmt::format(" of {:g}", *one.caps.gpus) : "")},
        hourly{in_usd(one.usd_per_hour, one.caps.usd_per_hour)},
        monthly{in_usd(one.usd_this_month, one.caps.usd_per_month)},
        idle{one.caps.idle_minutes ? fmt::format("{}m", *one.caps.idle_minutes) : ""} {}

  static std::string in_usd(double used, std::optional<double> cap) {
    return fmt::format("${:.2f}{}", used, cap ? fmt::format(" of ${:.2f}", *cap) : "");
  }

  std::string gpus;
  std::string hourly;
  std::string monthly;
  std::string idle;
};

template <class Value>
outcome show(const arguments& given, const Value& value, const table& rows) {
  given.wants_json() ? print(to_json(value) + '\n') : rows.print();
  return done;
}

outcome list_users(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(users, daemon.get<std::vector<api::member>>("/v1/users"));
  table rows{
      {{"NAME"}, {"ROLE"}, {"KIND"}, {"GPUS"}, {"PER HOUR"}, {"THIS MONTH"}, {"IDLE AT MOST", if_filled}}};
  for (const auto& one : users) {
    const budget_cells used{one.budget};
    rows.add_row(
        {one.name, name_of(one.role), name_of(one.kind), used.gpus, used.hourly, used.monthly, used.idle});
  }
  return show(given, users, rows);
}

outcome add_user(const arguments& given) {
  const api::role_change change{enumerator_named<user_role>(given.value("role").value_or(""))};
  if (given.has("role") && !change.role)
    return usage_error("--role takes admin, user or viewer, not " + quote(*given.value("role")));
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(reply, daemon.call({"PUT", "/v1/users/" + percent_encode(given.words.at(0)), to_json(change)}));
  ALOFT_LET(added, client::decode<api::member>(reply));
  say(fmt::format("{0} has the role {1}; `aloftctl users token {0}` makes a token", added.name,
                  name_of(added.role)));
  if (given.wants_json())
    print(to_json(added) + '\n');
  return done;
}

outcome delete_user(const arguments& given) {
  const auto& name = given.words.at(0);
  ALOFT_LET(daemon, client::locate());
  if (!given.has("yes"))
    ALOFT_TRY(
        confirm(fmt::format("remove {}, and revoke all of their tokens", quote(name)), default_answer::no));
  ALOFT_TRY(daemon.call({"DELETE", "/v1/users/" + percent_encode(name)}));
  say(fmt::format("{} is removed; what they run carries on, and `aloftctl status -u` shows it", name));
  return done;
}

outcome make_token(const arguments& given) {
  api::token_order order{.name = given.value("name").value_or("")};
  if (!given.words.empty())
    order.user = given.words.front();
  if (const auto typed = given.value("days")) {
    const auto days = parse_number<double>(*typed);
    if (!(days > 0 && days < 1e9))
      return usage_error("--days takes a number above 0, not " + quote(*typed));
    order.days = *days;
  }
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(made, daemon.post<api::new_token>("/v1/tokens", to_json(order)));
  print((given.wants_json() ? to_json(made) : printable(made.token)) + '\n');
  say(fmt::format("it is shown only this once, and expires in {}",
                  format_duration(made.expires_at - os::now())));
  return done;
}

outcome list_tokens(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(tokens, daemon.get<std::vector<api::token>>(
                        fmt::format("/v1/tokens?all_users={}", given.has("all-users"))));
  table rows{{{"ID"}, {"USER"}, {"NAME"}, {"CREATED"}, {"EXPIRES IN"}}};
  for (const auto& one : tokens)
    rows.add_row({one.id, one.user, one.name, format_age(one.created_at, os::now()),
                  format_duration(one.expires_at - os::now())});
  return show(given, tokens, rows);
}

outcome revoke_token(const arguments& given) {
  // Whoever has found a leaked token has all of it at hand.
  const auto parts = split(given.words.at(0), '_');
  const auto id = parts.size() == 3 ? parts[1] : parts.front();
  ALOFT_LET(daemon, client::locate());
  ALOFT_TRY(daemon.call({"DELETE", "/v1/tokens/" + percent_encode(id)}));
  say(fmt::format("the token {} is revoked", id));
  return done;
}

outcome list_workspaces(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(list, daemon.get<api::workspace_list>("/v1/workspaces"));
  table rows{
      {{"NAME"}, {"USERS"}, {"SHARED"}, {"GPUS"}, {"PER HOUR"}, {"THIS MONTH"}, {"IDLE AT MOST", if_filled}}};
  for (const auto& one : list.workspaces) {
    const budget_cells used{one.budget};
    const auto users = !one.private_               ? "all"
                       : one.allowed_users.empty() ? "admins"
                                                   : join(one.allowed_users, ", ");
    rows.add_row(
        {one.name, users, one.shared ? "yes" : "no", used.gpus, used.hourly, used.monthly, used.idle});
  }
  return show(given, list.workspaces, rows);
}

outcome list_audit(const arguments& given) {
  std::string target = "/v1/audit?";
  for (const auto* name : {"limit", "user", "before"})
    if (const auto value = given.value(name))
      target += fmt::format("{}={}&", name, percent_encode(*value));
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(entries, daemon.get<std::vector<api::audit_entry>>(target));
  table rows{{{"TIME"}, {"USER"}, {"VIA"}, {"ACTION"}, {"TARGET"}, {"OUTCOME"}}};
  for (const auto& one : entries)
    rows.add_row({to_rfc3339(one.at).substr(0, 19) + 'Z', one.user, one.via, one.action, one.target,
                  one.outcome.value_or("")});
  return show(given, entries, rows);
}

constexpr option output_only[] = {flags::output};
constexpr option yes_only[] = {flags::yes};
constexpr option add_options[] = {
    {"role", 0, "ROLE", "admin, user or viewer; a new user's is rbac.default_role"}, flags::output};
constexpr option token_options[] = {
    {"days", 0, "DAYS", "How long it lasts (90)"}, {"name", 'n', "NAME", "What it is for"}, flags::output};
constexpr option tokens_options[] = {flags::all_users, flags::output};
constexpr option audit_options[] = {{"limit", 'l', "N", "How many entries to show (100)"},
                                    {"user", 0, "NAME", "Only this user's"},
                                    {"before", 0, "TIME", "Only those before, say, 2026-01-31T08:15:00Z"},
                                    flags::output};

constexpr command team_table[] = {
    {"users", "", 0, 0, list_users, "List users, their roles and their budgets",
     "Admins and viewers see everyone, and others themselves.", output_only, false, "users\nusers -o json"},
    {"users add", "NAME", 1, 1, add_user, "Add a user, or change a role",
     "A name that the daemon's machine knows is that Unix user.", add_options, false,
     "users add ann\nusers add prometheus --role viewer"},
    {"users delete", "NAME", 1, 1, delete_user, "Remove a user, and revoke their tokens",
     "They are refused on the socket too, until they are added again.", yes_only, false, "users delete ann"},
    {"users token", "[NAME]", 0, 1, make_token, "Make a token for yourself, or as an admin for another", "",
     token_options, false, "users token --name laptop\nusers token ann --days 30"},
    {"users tokens", "", 0, 0, list_tokens, "List tokens", "", tokens_options, false, "users tokens -u"},
    {"users revoke",
     "ID",
     1,
     1,
     revoke_token,
     "Revoke a token, and cut what is using it",
     "",
     {},
     false,
     "users revoke 3fa85f641b2c"},
    {"workspaces", "", 0, 0, list_workspaces, "List the workspaces that you may use, and their budgets",
     "Choose one with -w, or with active_workspace in your config.", output_only, false, "workspaces"},
    {"audit", "", 0, 0, list_audit, "Show who did what, newest first",
     "Admins see everyone's, and others their own.", audit_options, false, "audit\naudit --user ann -l 20"},
};

} // namespace

std::span<const command> team_commands() {
  return team_table;
}

} // namespace aloft::ctl
