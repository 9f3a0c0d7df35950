#include "core/api/sightings.hpp"

#include <algorithm>
#include <fnmatch.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "ctl/client.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"
#include "ctl/table.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

bool is_on_kubernetes(std::string_view infra) {
  const auto provider = to_lower(infra.substr(0, infra.find('/')));
  return provider == "k8s" || provider == "kubernetes";
}

void print_sightings(const std::vector<api::sighting>& clusters, bool verbose) {
  const auto now = os::now();
  table rows{{{"NAME"},
              {"CONTEXT"},
              {"NAMESPACE"},
              {"DAEMON"},
              {"USER", table::column::if_filled},
              {"RESOURCES"},
              {"STATE"},
              {"LAUNCHED"},
              optional_column("PODS", verbose),
              {"REASON", table::column::if_filled}}};
  for (const auto& each : clusters)
    rows.add_row({each.name, each.context, each.namespace_, each.is_ours ? "this one" : each.owner,
                  each.user.value_or(""), each.resources, name_of(each.state),
                  each.launched_at ? format_age(*each.launched_at, now) : "",
                  verbose ? join(each.pods, ",") : "", each.reason.value_or("")});
  rows.print();
}

} // namespace

outcome show_sightings(const arguments& given) {
  const auto infra = given.value("infra").value_or("k8s");
  if (!is_on_kubernetes(infra))
    return usage_error(quote(infra) + " is not a Kubernetes context",
                       "for example: aloftctl status --k8s --infra k8s/prod");
  ALOFT_LET(daemon, client::locate());
  ALOFT_LET(found, daemon.get<api::sighting_report>("/v1/sightings?infra=" + percent_encode(infra)));
  if (!given.words.empty())
    std::erase_if(found.clusters, [&](const api::sighting& one) {
      return std::ranges::none_of(given.words, [&](const auto& pattern) {
        return ::fnmatch(pattern.c_str(), one.name.c_str(), 0) == 0;
      });
    });
  if (given.wants_json())
    print(to_json(found.clusters) + '\n');
  else if (!found.clusters.empty())
    print_sightings(found.clusters, given.has("verbose"));
  else if (found.failures.empty())
    say(given.words.empty() ? "no clusters" : "no cluster matches");
  for (const auto& text : found.notices)
    notice(text);
  for (const auto& silent : found.failures)
    report({ec::unavailable, silent.context + ": " + silent.message, silent.hint.value_or("")});
  return found.failures.empty() ? done : failed;
}

} // namespace aloft::ctl
