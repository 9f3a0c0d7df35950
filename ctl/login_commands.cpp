#include <cstdio>
#include <unistd.h>

#include <fmt/core.h>

#include "core/api/team.hpp"
#include "core/base/text.hpp"
#include "ctl/client.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"
#include "ctl/process.hpp"
#include "os/files.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

/// Never from a flag, which other users could see.
std::string read_token() {
  if (const auto named = os::environment_variable("ALOFT_TOKEN"))
    return *named;
  if (::isatty(STDIN_FILENO) != 0) {
    const auto* typed = ::getpass("Token: ");
    return typed != nullptr ? typed : "";
  }
  char line[256] = "";
  return std::fgets(line, sizeof line, stdin) != nullptr ? line : "";
}

outcome login(const arguments& given) {
  auto target = remote::at(given.words.at(0));
  if (!target)
    return usage_error(target.error().message, target.error().hint);
  if (const auto file =
          given.has("ca-file") ? given.value("ca-file") : os::environment_variable("ALOFT_CA_FILE"))
    target->ca_file = absolute_path(os::expand_home(*file));
  target->token = trim(read_token());
  ALOFT_TRY(check_token(target->token));
  client daemon{{.remote = *target}, client::autostart::never};
  daemon.stop_reconnecting();
  ALOFT_LET(identity, daemon.get<api::identity>("/v1/identity"));
  ALOFT_TRY(save_login(*target));
  say(fmt::format("logged in to {} as {} ({})", target->url, identity.name, name_of(identity.role)));
  for (const auto* stronger : {"ALOFT_ENDPOINT", "ALOFT_SOCKET"})
    if (os::environment_variable(stronger).value_or(target->url) != target->url)
      notice(fmt::format("{} is set, and counts before the login", stronger));
  if (given.wants_json())
    print(to_json(identity) + '\n');
  return done;
}

outcome logout(const arguments&) {
  ALOFT_LET(url, forget_login());
  say(url ? fmt::format("logged out of {}; the token stays good until it expires or is revoked", *url)
          : "not logged in");
  return done;
}

/// By way of a private file, since anyone can read a program's arguments, and use the link first.
result<void> open_in_browser(const std::string& link) {
  ALOFT_LET(home, os::home::locate());
  ALOFT_TRY(os::make_directories(home.root));
  const auto page = home.root + "/dashboard.html";
  auto escaped = link;
  replace_all(escaped, "\"", "%22");
  ALOFT_TRY(os::replace_file(
      page, fmt::format("<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={}\">\n", escaped),
      os::durability::cached));
  ALOFT_TRY(
      spawn({.words = {os::environment_variable("BROWSER").value_or("xdg-open"), page}, .detached = true}));
  return {};
}

outcome dashboard(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(made, daemon.post<api::ticket>("/v1/tickets"));
  const auto& far_away = daemon.address().remote;
  const auto link =
      printable(fmt::format("{}/dashboard/#ticket={}", far_away ? far_away->url : made.url, made.ticket_));
  print(given.wants_json() ? fmt::format("{{\"url\":{}}}\n", json_string(link)) : link + '\n');
  const bool has_browser = os::environment_variable("BROWSER") || os::environment_variable("DISPLAY") ||
                           os::environment_variable("WAYLAND_DISPLAY");
  if (given.has("no-browser") || !has_browser || !open_in_browser(link))
    say("open this link within 5 minutes; it signs you in, once");
  return done;
}

constexpr option login_options[] = {
    {"ca-file", 0, "FILE", "Trust these certificates, in place of the system's"}, flags::output};
constexpr option dashboard_options[] = {{"no-browser", 0, "", "Only print the link"}, flags::output};

constexpr command login_table[] = {
    {"dashboard", "", 0, 0, dashboard, "Open the dashboard, signed in", "", dashboard_options, false,
     "dashboard\ndashboard --no-browser"},
    {"login", "URL", 1, 1, login, "Use a team's daemon from now on",
     "Asks for a token, or takes it from ALOFT_TOKEN or standard input, and keeps it in ALOFT_HOME.",
     login_options, false,
     "login https://aloft.example.com:8420\nlogin https://10.0.0.5:8420 --ca-file ca.pem < token"},
    {"logout", "", 0, 0, logout, "Go back to the daemon of this machine", "", {}, false, "logout"},
};

} // namespace

std::span<const command> login_commands() {
  return login_table;
}

} // namespace aloft::ctl
