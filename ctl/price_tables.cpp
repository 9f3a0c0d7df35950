#include "ctl/price_tables.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "ctl/table.hpp"
#include "os/system.hpp"

namespace aloft::ctl {
namespace {

constexpr size_t most_types_named = 4;

std::string number(std::optional<double> value) {
  return value ? fmt::format("{:g}", std::round(*value * 100) / 100) : "";
}

/// Nothing that has a price shows as free.
std::string dollars(std::optional<double> value) {
  return value ? fmt::format("{:.{}f}", *value, *value > 0 && *value < 0.01 ? 4 : 2) : "";
}

std::string instance_of(const api::candidate& one) {
  return one.instance_type.value_or("") + (one.spot ? "[Spot]" : "");
}

std::string other_types_line(const api::candidate& best, std::vector<std::string> others) {
  const size_t unnamed = others.size() - std::min(others.size(), most_types_named);
  others.resize(others.size() - unnamed);
  return printable(fmt::format("Also fit on {}, beside {}: {}{}", split(best.infra, '/').front(),
                               instance_of(best), join(others, ", "),
                               unnamed > 0 ? fmt::format(" and {} more", unnamed) : ""));
}

} // namespace

void print_plan(const api::plan& plan) {
  const bool is_timed = std::ranges::any_of(
      plan.candidates, [](const api::candidate& one) { return one.estimated_hours != 1; });
  say(fmt::format("{}; the cost is in US dollars, for {}",
                  counted(static_cast<size_t>(plan.num_nodes), "node"),
                  is_timed ? "the whole run" : "an hour"));
  table rows{{{"INFRA"},
              {"INSTANCE"},
              {"vCPUs"},
              {"Mem(GB)"},
              {"GPUS"},
              {"COST"},
              optional_column("TIME", is_timed),
              {"CHOSEN"}}};
  std::string footnotes;
  for (const auto& [index, others] : plan.rows) {
    const auto& one = plan.candidates.at(index);
    const std::chrono::duration<double, std::chrono::hours::period> time{one.estimated_hours};
    rows.add_row({one.infra, instance_of(one), number(one.cpus), number(one.memory_gib),
                  one.accelerators.value_or(""), dollars(one.estimated_cost_usd),
                  format_duration(std::chrono::round<std::chrono::seconds>(time)), index == 0 ? "yes" : ""});
    if (!others.empty())
      footnotes += other_types_line(one, others) + '\n';
  }
  rows.print();
  print(footnotes.empty() ? "" : '\n' + footnotes);
  say_ages(plan.catalogs);
}

void print_prices(const std::vector<api::price>& prices) {
  table rows{{{"GPUS"},
              {"INFRA"},
              {"INSTANCE"},
              {"GPU Mem(GB)"},
              {"vCPUs"},
              {"Mem(GB)"},
              {"USD/HOUR"},
              {"SPOT", table::column::if_filled}}};
  for (const auto& one : prices)
    rows.add_row({fmt::format("{}:{:g}", one.accelerator, one.count), one.infra, one.instance_type,
                  number(one.device_memory_gib), number(one.cpus), number(one.memory_gib),
                  dollars(one.price_usd_per_hour), dollars(one.spot_price_usd_per_hour)});
  rows.print();
}

void say_ages(const std::vector<api::catalog_origin>& catalogs) {
  std::vector<std::pair<std::string, std::vector<std::string>>> by_age;
  const auto now = os::now();
  for (const auto& one : catalogs) {
    const auto age = fmt::format("{} {}", one.edited ? "edited" : "downloaded",
                                 format_age(std::min(one.updated_at, now), now));
    auto same = std::ranges::find(by_age, age, [](const auto& group) { return group.first; });
    if (same == by_age.end())
      same = by_age.insert(same, {age, {}});
    same->second.push_back(one.cloud);
  }
  std::vector<std::string> parts;
  for (const auto& [age, clouds] : by_age)
    parts.push_back(fmt::format("{} {}", join(clouds, ", "), age));
  if (!parts.empty())
    say("catalogs: " + join(parts, "; "));
}

} // namespace aloft::ctl
