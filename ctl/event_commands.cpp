#include <fmt/core.h>

#include "core/api/event_page.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/client.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"

namespace aloft::ctl {
namespace {

constexpr size_t usual_count = 20;
constexpr size_t page_size = 1000;

/// `managed job 3 (train)`, `job 1 on dev`.
std::string subject_of(const api::event& event) {
  const auto job = event.job.value_or(0);
  const auto cluster = event.cluster.value_or("");
  const auto named = event.name.empty() ? "" : " (" + event.name + ")";
  switch (event.kind) {
    case event_kind::job:
      return fmt::format("job {}{} on {}", job, named, cluster);
    case event_kind::managed_job:
      return fmt::format("managed job {}{}", job, named);
    case event_kind::task:
      return fmt::format("task {}{} of managed job {}", event.task.value_or(0), named, job);
    case event_kind::worker:
      return fmt::format("worker {} of pool {}", cluster, event.name);
    default:
      return fmt::format("{} {}", name_of(event.kind), event.name);
  }
}

/// No table, since a follower cannot know the widths of what is to come.
void print_lines(const std::vector<api::event>& events, const arguments& given) {
  std::string lines;
  for (const auto& event : events) {
    lines += given.wants_json()
                 ? to_json(event)
                 : printable(fmt::format("{:<6}  {}Z  {}{}: {}{}", event.position,
                                         to_rfc3339(event.at).substr(0, 19),
                                         given.has("all-users") ? event.user + "  " : "", subject_of(event),
                                         event.state, event.reason ? " (" + *event.reason + ")" : ""));
    lines += '\n';
  }
  print(lines);
}

std::string target_for(const arguments& given, std::optional<std::int64_t> after, size_t limit) {
  auto target = fmt::format("/v1/events?all_users={}&follow={}&limit={}", given.has("all-users"),
                            given.has("follow"), limit);
  if (after)
    target += fmt::format("&after={}", *after);
  for (const auto* filter : {"kind", "name", "cluster", "job"})
    for (const auto& value : given.all(filter))
      target += fmt::format("&{}={}", filter, percent_encode(value));
  return target;
}

outcome follow_events(client& daemon, const arguments& given, std::optional<std::int64_t> after,
                      size_t latest) {
  ALOFT_TRY(daemon.stream([&] { return target_for(given, after, after ? page_size : latest); },
                          [&](std::string_view line) -> result<bool> {
                            ALOFT_LET(page, client::decode<api::event_page>(line));
                            print_lines(page.events, given);
                            after = page.position;
                            return false;
                          }));
  return done;
}

outcome list_events(client& daemon, const arguments& given, std::optional<std::int64_t> after, size_t most) {
  std::vector<api::event> all;
  for (bool more = true; more && all.size() < most;) {
    const auto limit = after ? std::min(most - all.size(), page_size) : most;
    ALOFT_LET(page, daemon.get<api::event_page>(target_for(given, after, limit)));
    std::ranges::move(page.events, std::back_inserter(all));
    after = page.position;
    more = page.more;
  }
  if (given.wants_json())
    print(to_json(all) + '\n');
  else if (all.empty())
    say("no events");
  else
    print_lines(all, given);
  return done;
}

outcome events(const arguments& given) {
  const auto after = parse_number<std::int64_t>(given.value("after").value_or(""));
  if (given.has("after") && after.value_or(-1) < 0)
    return usage_error("--after takes a position, not " + quote(*given.value("after")),
                       "each event starts with its own, and 0 is before the first");
  const auto count = parse_number<size_t>(given.value("limit").value_or(""));
  if (given.has("follow") && after && count)
    return usage_error("with --follow, --after and --limit both say where to start", "drop one of them");
  ALOFT_LET(daemon, client::locate());
  if (given.has("follow"))
    return follow_events(daemon, given, after, count.value_or(usual_count));
  return list_events(daemon, given, after, count.value_or(after ? many : usual_count));
}

constexpr option event_options[] = {
    {"follow", 'f', "", "Keep printing events as they come"},
    {"after", 0, "POSITION", "Start after this event, and not at the latest ones"},
    {"limit", 'n', "N", "How many: the latest 20, or all that follow --after"},
    {"kind", 0, "KIND", "cluster, job, managed_job, task, pool, worker or volume; may be repeated"},
    {"name", 0, "NAME", "Only of what has this name"},
    {"cluster", 'c', "NAME", "Only of this cluster, and of what runs on it"},
    {"job", 0, "N", "Only of the jobs with this number; --kind says of which sort"},
    flags::all_users,
    flags::output,
};

constexpr command event_table[] = {
    {"events", "", 0, 0, events, "Show changes of state, oldest first",
     "Each has a position, after which a later call can go on. With -f, -o json prints one object a line.",
     event_options, false,
     "events -f\nevents -c train -n 100\nevents -f -o json --after 1200 --kind managed_job"},
};

} // namespace

std::span<const command> event_commands() {
  return event_table;
}

} // namespace aloft::ctl
