#include <thread>

#include <fmt/core.h>

#include "core/api/accounting.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/requests.hpp"
#include "ctl/table.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

using namespace flags;

constexpr auto pause_between_looks = 500ms;

void print_costs(const std::vector<api::cost>& costs, bool with_users) {
  const auto now = os::now();
  table rows{{{"NAME"},
              optional_column("USER", with_users),
              {"INFRA"},
              {"RESOURCES"},
              {"STATE"},
              {"LAUNCHED"},
              {"UPTIME"},
              {"USD/HOUR"},
              {"USD"}}};
  double total_usd = 0;
  for (const auto& each : costs) {
    const std::chrono::duration<double> uptime{each.uptime_seconds};
    rows.add_row({each.name, each.user, each.infra, each.resources,
                  each.state ? name_of(*each.state) : "gone", format_age(each.launched_at, now),
                  format_duration(std::chrono::round<duration>(uptime)),
                  fmt::format("{:.2f}", each.price_usd_per_hour), fmt::format("{:.2f}", each.cost_usd)});
    total_usd += each.cost_usd;
  }
  rows.print();
  say(fmt::format("${:.2f} in all, at the prices of each launch; disks and traffic are not counted",
                  total_usd));
}

outcome cost_report(const arguments& given) {
  const auto days = given.value("days").value_or("30");
  if (!parse_number<size_t>(days))
    return usage_error("--days takes a whole number, not " + quote(days));
  const bool is_whole = given.has("all") && !given.has("days");
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(costs, daemon.get<std::vector<api::cost>>(fmt::format(
                       "/v1/costs?all_users={}{}", given.has("all-users"), is_whole ? "" : "&days=" + days)));
  if (given.wants_json())
    print(to_json(costs) + '\n');
  else if (costs.empty())
    say(is_whole ? "no clusters" : fmt::format("no clusters in the last {} days", days));
  else
    print_costs(costs, given.has("all-users"));
  return done;
}

void print_strays(const std::vector<api::stray>& strays) {
  table rows{{{"INFRA"}, {"KIND"}, {"ID"}, {"NAME"}}};
  for (const auto& each : strays)
    rows.add_row({each.infra, each.kind, each.id, each.name});
  rows.print();
}

outcome delete_strays(const arguments& given, client& daemon, const std::string& query,
                      const std::vector<api::stray>& strays) {
  if (!given.has("yes"))
    ALOFT_TRY(confirm(fmt::format("delete {}, with any data on them", counted(strays.size(), "stray object")),
                      default_answer::no));
  ALOFT_LET(deleted, daemon.post<api::stray_report>("/v1/strays/deletions" + query, to_json(strays)));
  auto code = deleted.failures.empty() ? done : failed;
  for (const auto& silent : deleted.failures)
    report({ec::unavailable, silent.context + ": " + silent.message, silent.hint.value_or("")});
  for (const auto& each : deleted.strays) {
    if (!each.error) {
      say(fmt::format("deleted the {} {}", each.kind, each.name));
      continue;
    }
    report({ec::failed, fmt::format("the {} {} may still exist: {}", each.kind, each.name, *each.error),
            "run `aloftctl strays --delete` again"});
    code = failed;
  }
  if (given.wants_json())
    print(to_json(deleted.strays) + '\n');
  return code;
}

outcome strays(const arguments& given) {
  ALOFT_LET(daemon, client::locate());
  std::string query = "?";
  for (const auto* name : {"infra", "workspace"})
    if (const auto value = given.value(name))
      query += fmt::format("{}={}&", name, percent_encode(*value));
  ALOFT_LET(found, daemon.get<api::stray_report>("/v1/strays" + query));
  const bool deletes = given.has("delete") && !found.strays.empty();
  if (given.wants_json() && !deletes) {
    print(to_json(found.strays) + '\n');
  } else if (given.wants_json()) {
    const results_diverted as_message;
    print_strays(found.strays);
  } else if (!found.strays.empty()) {
    print_strays(found.strays);
  } else if (found.failures.empty()) {
    say("no strays");
  }
  for (const auto& silent : found.failures)
    report({ec::unavailable, fmt::format("cannot search {}: {}", silent.context, silent.message),
            silent.hint.value_or("")});
  const auto code = deletes ? delete_strays(given, daemon, query, found.strays) : done;
  return code && !found.failures.empty() ? failed : code;
}

constexpr option cost_options[] = {
    {"all", 'a', "", "Since the beginning"},
    {"days", 0, "N", "Leave out clusters that went more than N days ago (30)"},
    all_users,
    output,
    lacks_config,
};

constexpr option stray_options[] = {
    {"infra", 0, "PLACE", "Search only this provider, or PROVIDER/ACCOUNT"},
    {"delete", 0, "", "Delete them"},
    workspace,
    yes,
    output,
};

constexpr command accounting_table[] = {
    {"cost-report", "", 0, 0, cost_report, "Show what clusters have cost, also those that are gone",
     "An estimate: the time that each node ran, at the price that was stored with its launch.", cost_options,
     false, "cost-report\ncost-report --days 7 -o json"},
    {"strays", "", 0, 0, strays, "List objects that bear this daemon's tag and have no record",
     "For admins. It searches every provider that is set up, and never lists what is another's.",
     stray_options, false, "strays\nstrays --infra aws --delete"},
};

} // namespace

std::span<const command> accounting_commands() {
  return accounting_table;
}

outcome show_journal(const arguments& given) {
  if (given.words.size() > 1 || given.has("status") || given.has("tail"))
    return usage_error("--provision is about the cluster, so it takes no job, --status or --tail");
  ALOFT_LET(daemon, client::locate());
  const auto path = fmt::format("/v1/clusters/{}/journal", percent_encode(given.words.front()));
  std::string pinned;
  std::int64_t shown = 0;
  for (bool is_last = given.has("no-follow");;) {
    ALOFT_LET(journal, daemon.get<api::journal>(
                           fmt::format("{}?after={}&boot_logs={}{}", path, shown, is_last, pinned)));
    pinned = "&cluster_id=" + percent_encode(journal.cluster_id.text);
    for (const auto& line : journal.lines) {
      print(fmt::format("{}Z  {}\n", to_rfc3339(line.at).substr(0, 19), printable(line.text)));
      shown = line.number;
    }
    for (const auto& [node, text] : journal.boot_logs) {
      print(fmt::format("\nThe boot log of {}:\n", node));
      for (const auto line : split(trim(text), '\n'))
        print(printable(line.ends_with('\r') ? line.substr(0, line.size() - 1) : line) + '\n');
    }
    if (is_last)
      return done;
    is_last = !journal.is_provisioning;
    if (!is_last)
      std::this_thread::sleep_for(pause_between_looks);
  }
}

} // namespace aloft::ctl
