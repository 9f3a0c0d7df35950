#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/client.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"

namespace aloft::ctl {
namespace {

outcome show(const arguments& given, const result<api::daemon>& daemon) {
  ALOFT_TRY(daemon);
  if (given.wants_json())
    print(to_json(*daemon) + '\n');
  else
    print(fmt::format(
        "state:     {}\npid:       {}\nversion:   {}\nsocket:    {}\nhome:      {}\nidentity:  {}\n",
        daemon->held ? "held" : "running", daemon->pid, printable(daemon->version), printable(daemon->socket),
        printable(daemon->home), printable(daemon->identity)));
  if (daemon->held)
    notice("its state was copied or restored, so it changes nothing until `aloftctl daemon resume`");
  return done;
}

} // namespace

outcome daemon_start(const arguments& given) {
  ALOFT_LET(daemon, client::locate(client::autostart::always));
  return show(given, daemon.get<api::daemon>("/v1/daemon"));
}

outcome daemon_stop(const arguments&) {
  ALOFT_LET(daemon, client::locate(client::autostart::never));
  daemon.stop_reconnecting();
  if (const auto connected = daemon.connect(); !connected && connected.error().code == ec::unavailable) {
    say(connected.error().message + ", so there is none to stop");
    return done;
  }
  ALOFT_LET(running, daemon.get<api::daemon>("/v1/daemon"));
  // It may be gone before its reply is out.
  const auto reply = daemon.call({"POST", "/v1/daemon/stop"});
  if (!reply && reply.error().code != ec::outcome_unknown)
    return fail(reply.error());
  ALOFT_TRY(wait_until_gone(running.pid));
  say(fmt::format("stopped aloftd (pid {}); jobs carry on", running.pid));
  return done;
}

outcome daemon_status(const arguments& given) {
  ALOFT_LET(daemon, client::locate(client::autostart::never));
  daemon.stop_reconnecting();
  return show(given, daemon.get<api::daemon>("/v1/daemon"));
}

outcome daemon_resume(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  return show(given, daemon.post<api::daemon>("/v1/daemon/resume"));
}

} // namespace aloft::ctl
