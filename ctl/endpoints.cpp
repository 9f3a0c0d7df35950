#include "core/api/endpoints.hpp"

#include <algorithm>
#include <thread>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/client.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"
#include "ctl/table.hpp"

namespace aloft::ctl {
namespace {

using endpoint_list = std::vector<api::endpoint>;

/// A cloud takes about this long to give a load balancer its address.
constexpr duration patience = 60s;

result<endpoint_list> fetch(client& daemon, const std::string& cluster) {
  return daemon.get<endpoint_list>(fmt::format("/v1/clusters/{}/endpoints", percent_encode(cluster)));
}

/// A script that asks for one port wants an address, so this waits for it.
outcome print_one(client& daemon, const std::string& cluster, int port, bool as_json) {
  for (const auto deadline = std::chrono::steady_clock::now() + patience;;) {
    ALOFT_LET(all, fetch(daemon, cluster));
    const auto found = std::ranges::find(all, port, &api::endpoint::port);
    if (found == all.end())
      return fail(ec::not_found, fmt::format("cluster {} has not opened port {}", quote(cluster), port),
                  fmt::format("`aloftctl launch -c {0} --ports {1}` opens it, and `aloftctl port-forward {0} "
                              "{1}` needs no open port",
                              cluster, port));
    if (found->address) {
      end_progress();
      print((as_json ? to_json(endpoint_list{*found}) : printable(*found->address)) + '\n');
      return done;
    }
    const auto reason = found->reason.value_or("");
    if (std::chrono::steady_clock::now() >= deadline)
      return fail(ec::unavailable, fmt::format("port {} has no address: {}", port, reason),
                  fmt::format("`aloftctl port-forward {} {}` reaches it meanwhile", cluster, port));
    show_progress(reason);
    std::this_thread::sleep_for(500ms);
  }
}

} // namespace

outcome show_endpoints(const arguments& given) {
  if (given.words.size() != 1)
    return usage_error("endpoints are shown for one cluster, by its name",
                       "for example: aloftctl status --endpoints dev");
  const auto& cluster = given.words.front();
  const auto port = given.value("endpoint");
  const int number = parse_number<int>(port.value_or("")).value_or(0);
  if (port && (number < 1 || number > 65535))
    return usage_error(fmt::format("--endpoint takes a port from 1 to 65535, not {}", quote(*port)));
  ALOFT_LET(daemon, client::locate());
  if (port)
    return print_one(daemon, cluster, number, given.wants_json());
  ALOFT_LET(all, fetch(daemon, cluster));
  if (given.wants_json()) {
    print(to_json(all) + '\n');
  } else if (all.empty()) {
    say(fmt::format("cluster {} has no open ports; `aloftctl launch -c {} --ports PORT` opens one",
                    quote(cluster), cluster));
  } else {
    table rows{{{"PORT"}, {"ENDPOINT"}, {"REASON", table::column::if_filled}}};
    for (const auto& each : all)
      rows.add_row({std::to_string(each.port), each.address.value_or(""), each.reason.value_or("")});
    rows.print();
  }
  return done;
}

} // namespace aloft::ctl
