#include "core/config/team.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/config/workspaces.hpp"
#include "core/task/values.hpp"

namespace aloft {
namespace {

using yaml::node;
using yaml::refuse;

/// What `section` leaves out is as in `caps`.
budget_caps read_caps(const node& section, budget_caps caps = {}) {
  const auto replace = [](auto& value, const auto& stronger) {
    if (stronger)
      value = stronger;
  };
  replace(caps.usd_per_hour, section["usd_per_hour"].real());
  replace(caps.gpus, section["gpus"].real());
  replace(caps.usd_per_month, section["usd_per_month"].real());
  replace(caps.idle_minutes, section["idle_minutes"].integer());
  replace(caps.stopped_days, section["stopped_days"].integer());
  replace(caps.when_spent, read_enum<spent_action>(section["when_spent"]));
  return caps;
}

result<listener_settings> read_listener(const node& daemon) {
  listener_settings out{.certificate = daemon["tls"]["certificate"].text,
                        .key = daemon["tls"]["key"].text,
                        .url = daemon["url"].text};
  while (out.url.ends_with('/'))
    out.url.pop_back();
  if (!out.url.empty() && split(out.url, '/').size() != 3)
    return refuse(daemon["url"].at, "daemon.url cannot have a path", "write it as https://HOST:PORT");
  const auto& listen = daemon["listen"];
  if (!listen)
    return out;
  const auto colon = listen.text.rfind(':');
  const auto port = parse_number<std::uint16_t>(listen.text.substr(colon + 1));
  if (colon == std::string::npos || colon == 0 || !port)
    return refuse(listen.at, fmt::format("daemon.listen is {}, and not ADDRESS:PORT", listen.shown()),
                  "write 127.0.0.1:8420, 0.0.0.0:8420 or \"[::]:8420\"");
  out.port = *port;
  out.address = listen.text.substr(0, colon);
  if (out.address.starts_with('[') && out.address.ends_with(']'))
    out.address = out.address.substr(1, out.address.size() - 2);
  if (out.address == "localhost")
    out.address = "127.0.0.1";
  if (!is_loopback(out.address) && out.certificate.empty())
    return refuse(listen.at, "a listener that is not on loopback needs TLS, or tokens would travel in clear",
                  "set daemon.tls.certificate and daemon.tls.key");
  return out;
}

retention_settings read_retention(const node& section) {
  const auto days = [&](std::string_view key) -> std::optional<duration> {
    if (!section[key])
      return std::nullopt;
    using fractional_days = std::chrono::duration<double, std::chrono::days::period>;
    return std::chrono::duration_cast<duration>(fractional_days{section[key].number});
  };
  retention_settings out{days("requests_days"), days("events_days"), days("logs_days"), days("audit_days"),
                         days("history_days")};
  out.uploads = days("uploads_days").value_or(out.uploads);
  return out;
}

} // namespace

bool workspace_rules::admits(const std::string& user_name) const {
  return !is_private || std::ranges::find(allowed_users, user_name) != allowed_users.end();
}

result<team_settings> read_team_settings(const node& root) {
  ALOFT_LET(listener, read_listener(root["daemon"]));
  team_settings out{
      .default_role = read_enum<user_role>(root["rbac"]["default_role"]).value_or(user_role::user),
      .workspaces = {{default_workspace, {}}},
      .budgets = {read_caps(root["budgets"]["each_user"])},
      .open_buckets = root["rbac"]["users_may_set"]["buckets"].strings(),
      .listener = std::move(listener),
      .retention = read_retention(root["retention"]),
      .restricts_users = root["rbac"] || root["workspaces"] || root["budgets"]};
  for (const auto& [name, caps] : root["budgets"]["users"].members)
    out.budgets.users[name.text] = read_caps(caps, out.budgets.each_user);
  for (const auto& [name, section] : root["workspaces"].members) {
    out.workspaces[name.text] = {section["private"].boolean().value_or(false),
                                 section["shared"].boolean().value_or(false),
                                 section["allowed_users"].strings()};
    out.budgets.workspaces[name.text] = read_caps(section["budget"]);
  }
  return out;
}

result<void> check_team_name(std::string_view what, std::string_view name) {
  const auto fits = [](char c) { return is_letter_or_digit(c) || std::string_view{"-_.@"}.contains(c); };
  if (!name.empty() && name.size() <= 64 && std::ranges::all_of(name, fits) &&
      (is_letter(name.front()) || name.front() == '_'))
    return {};
  return fail(ec::invalid, fmt::format("{} cannot be the name of a {}", quote(name.substr(0, 80)), what),
              "use at most 64 letters, digits, '-', '_', '.' and '@', and start with a letter");
}

bool is_loopback(std::string_view host) {
  const auto parts = split(host, '.');
  return host == "localhost" || host == "::1" ||
         (parts.size() == 4 && parts.front() == "127" &&
          std::ranges::all_of(parts, [](auto part) { return parse_number<std::uint8_t>(part).has_value(); }));
}

} // namespace aloft
