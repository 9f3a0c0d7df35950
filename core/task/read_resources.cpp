#include <algorithm>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/config/rulebook.hpp"
#include "core/task/sections.hpp"
#include "core/task/values.hpp"
#include "core/yaml/weight.hpp"

namespace aloft {
namespace {

using yaml::kind;
using yaml::node;
using yaml::refuse;

constexpr size_t most_alternatives = 1024;

result<node> without_alias(node section) {
  if (const auto* alias = section.find("gpus"); alias) {
    if (alias->value && section["accelerators"])
      return refuse(alias->key.at, "gpus and accelerators are the same key", "keep one of them");
    if (!section["accelerators"])
      section.set({yaml::string_node("accelerators", alias->key.at), alias->value});
  }
  section.erase("gpus");
  return section;
}

/// An entry's keys replace those around it; only labels merge.
node overlay(node base, const node& entry) {
  for (auto stronger : entry.members) {
    if (stronger.key.text == "labels") {
      auto labels = base["labels"];
      labels.members.insert(labels.members.end(), stronger.value.members.begin(),
                            stronger.value.members.end());
      stronger.value.members = std::move(labels.members);
    }
    base.set(std::move(stronger));
  }
  return base;
}

result<infra> read_place(const rulebook& rules, const node& section, const node& flags) {
  if (flags.find("infra"))
    return read_infra(flags["infra"], rules.places());
  ALOFT_LET(place, read_infra(section["infra"], rules.places()));
  for (const auto* key : {"cloud", "region", "zone"})
    if (section["infra"] && section[key])
      return refuse(section.find(key)->key.at, fmt::format("{} cannot be used with infra", key),
                    "write infra: cloud/region/zone");
  for (const auto* source : {&section, &flags}) {
    const auto given = [&](std::string_view key) {
      return source == &flags ? source->find(key) != nullptr : !!(*source)[key];
    };
    const auto part = [&](std::string_view key) {
      return (*source)[key].text == "*" ? "" : (*source)[key].text;
    };
    if (given("cloud")) {
      ALOFT_LET(named, read_infra((*source)["cloud"], rules.places()));
      place.cloud = named.cloud;
    }
    if (given("region"))
      place.region = part("region");
    if (given("zone"))
      place.zone = part("zone");
  }
  return place;
}

result<std::optional<autostop_request>> read_autostop(const node& value, const node& flags) {
  std::optional<autostop_request> out;
  const auto set_idle = [&](const node& idle, std::string_view key) -> result<void> {
    // SkyPilot cancels autostop with a negative number.
    out->enabled = parse_number<int>(idle.text).value_or(0) >= 0;
    if (out->enabled) {
      ALOFT_LET(time, read_duration(idle, key, std::chrono::minutes{1}));
      out->idle = std::max(std::chrono::duration_cast<std::chrono::minutes>(time), std::chrono::minutes{1});
    }
    return {};
  };
  const auto set_rest = [&](const node& from) {
    out->down = out->down || from["down"].boolean().value_or(false);
    out->wait_for = read_enum<idle_test>(from["wait_for"]).value_or(out->wait_for);
  };

  if (value) {
    out.emplace().enabled = !value.is(kind::boolean) || *value.boolean();
    const auto& idle = value.is(kind::map) ? value["idle_minutes"] : value;
    if (idle && !idle.is(kind::boolean))
      ALOFT_TRY(set_idle(idle, "autostop"));
    set_rest(value);
  }
  const auto& idle = flags["idle_minutes"];
  if (idle || flags["down"].boolean().value_or(false)) {
    out = out.value_or(autostop_request{});
    out->enabled = true;
    if (idle)
      ALOFT_TRY(set_idle(idle, "the idle time"));
  }
  if (out && out->enabled)
    set_rest(flags);
  return out;
}

std::optional<recovery_policy> read_recovery(const node& value) {
  if (!value || equals_ignoring_case(value.text, "none"))
    return std::nullopt;
  recovery_policy policy;
  policy.strategy =
      read_enum<recovery_strategy>(value.is(kind::map) ? value["strategy"] : value).value_or(policy.strategy);
  policy.max_restarts_on_errors = value["max_restarts_on_errors"].integer().value_or(0);
  for (const auto& code : value["recover_on_exit_codes"].as_list())
    policy.recover_on_exit_codes.push_back(*code.integer());
  return policy;
}

result<std::map<std::string, std::string>> read_images(const node& value) {
  auto images = read_string_map(value);
  if (value.is(kind::string))
    images[""] = value.text;
  for (auto& [region, image] : images) {
    image = std::string{trim(image)};
    if (image.empty() || image == "docker:")
      return refuse(value.at, "image_id names no image", "write docker:REPOSITORY:TAG, or remove the key");
  }
  return images;
}

void report_gaps(const node& section, const resources& wanted, gap_report& report) {
  const auto uses = [&](bool used, std::string_view key, std::string_view feature) {
    if (used)
      report.uses(feature, section.find(key)->key.at);
  };

  uses(wanted.local_disk.has_value(), "local_disk", "task.local_disk");
  uses(wanted.job_recovery.has_value(), "job_recovery", "task.job_recovery");
  uses(wanted.priority_class.has_value(), "priority_class", "task.priority_class");
  uses(!section["volumes"].items.empty(), "volumes", "task.disk");
  for (const auto* key : {"_docker_login_config", "_cluster_config_overrides"})
    uses(!section[key].members.empty(), key, fmt::format("task.{}", key));
}

/// All but the accelerators. `section` has the flags' values, but for the place.
result<resources> read_alternative(const rulebook& rules, const node& section, const task_flags& flags,
                                   gap_report& report) {
  ALOFT_LET(place, read_place(rules, section, flags.resources));
  ALOFT_LET(cpus, read_cpus(section["cpus"]));
  ALOFT_LET(memory, read_memory(section["memory"]));
  ALOFT_LET(disk_size, read_size_gib(section["disk_size"], "disk_size"));
  ALOFT_LET(scratch, read_size_gib(section["ephemeral_storage"], "ephemeral_storage"));
  ALOFT_LET(images, read_images(section["image_id"]));
  ALOFT_LET(local_disk, read_local_disk(section["local_disk"]));
  ALOFT_LET(ports, read_ports(section["ports"]));
  ALOFT_LET(runtime, read_runtime(section["estimated_runtime"], "estimated_runtime"));
  ALOFT_LET(autostop, read_autostop(section["autostop"], flags.autostop));
  if (section["max_hourly_cost"].real() == 0.0)
    return refuse(section["max_hourly_cost"].at, "max_hourly_cost must be above 0");

  resources out{.place = std::move(place),
                .instance_type = section["instance_type"].string(),
                .cpus = cpus,
                .memory_gib = memory,
                .use_spot = section["use_spot"].boolean(),
                .disk_size_gib = disk_size,
                .ephemeral_storage_gib = scratch,
                .image_ids = std::move(images),
                .labels = read_string_map(section["labels"]),
                .max_hourly_cost = section["max_hourly_cost"].real(),
                .priority = section["priority"].integer().value_or(0),
                .priority_class = section["priority_class"].string(),
                .disk_tier = read_enum<disk_class>(section["disk_tier"]),
                .network_tier = read_enum<network_class>(section["network_tier"]),
                .local_disk = local_disk,
                .ports = std::move(ports),
                .autostop = autostop,
                .job_recovery = read_recovery(section["job_recovery"]),
                .estimated_runtime = runtime};
  if (const auto& tpu = section["accelerator_args"])
    out.tpu = tpu_options{tpu["runtime_version"].string(), tpu["tpu_name"].string(),
                          tpu["tpu_vm"].boolean().value_or(true),
                          tpu[rules.tpus().queue_key].boolean().value_or(false)};
  report_gaps(section, out, report);
  return out;
}

/// Whether the alternatives rank by position.
result<bool> check_choices(const node& section, const task_flags& flags) {
  const auto& accelerators = section["accelerators"];
  const bool several =
      !flags.resources.find("accelerators") && accelerators.items.size() + accelerators.members.size() > 1;
  if (section["any_of"] && section["ordered"])
    return refuse(section.find("ordered")->key.at, "resources cannot have both any_of and ordered",
                  "keep one of them");
  if (several && section["ordered"])
    return refuse(accelerators.at, "several accelerators cannot be used with ordered",
                  "give each entry of ordered its own accelerators");
  if (several && section["any_of"] && accelerators.is(kind::list))
    return refuse(accelerators.at, "a list of accelerators is in order, so it cannot be used with any_of",
                  "write them in braces: {H100:8, A100:8}");
  return !section["ordered"].items.empty() || (several && accelerators.is(kind::list));
}

result<void> add_alternatives(const rulebook& rules, node section, const task_flags& flags, task& out,
                              gap_report& report) {
  for (const auto& flag : flags.resources.members)
    if (const auto& key = flag.key.text; key != "infra" && key != "cloud" && key != "region" && key != "zone")
      section.set(flag);
  ALOFT_LET(wanted, read_alternative(rules, section, flags, report));
  ALOFT_LET(accelerators, read_accelerators(section["accelerators"]));

  if (out.alternatives.empty()) {
    if (const auto& hook = section["autostop"]["hook"]; hook && wanted.autostop->enabled) {
      const bool down = wanted.autostop->down;
      out.hooks.push_back({hook.text, !down, false, down});
      if (const auto seconds = section["autostop"]["hook_timeout"].integer())
        out.hooks.back().timeout = std::chrono::seconds{*seconds};
      report.uses("task.hook", hook.at);
    }
  } else if (wanted.autostop != out.alternatives.front().autostop) {
    return refuse(section.at, "the alternatives differ in autostop", "set it once, directly under resources");
  }

  for (size_t i = 0; i < std::max(accelerators.size(), size_t{1}); ++i) {
    if (!accelerators.empty())
      wanted.accelerators = accelerators[i];
    if (wanted.tpu && !(wanted.accelerators && wanted.accelerators->name.starts_with("tpu-")))
      report.uses("task.accelerator_args", section.find("accelerator_args")->key.at, rules.tpus().offered_on);
    add_once(out.alternatives, wanted);
    if (out.alternatives.size() > most_alternatives)
      return refuse(section.at, fmt::format("resources has more than {} alternatives", most_alternatives));
  }
  return {};
}

} // namespace

result<void> read_resources(const rulebook& rules, const node& section, const task_flags& flags, task& out,
                            gap_report& report) {
  ALOFT_LET(base, without_alias(section));
  ALOFT_LET(ordered, check_choices(base, flags));
  out.ordered = ordered;
  const auto& entries = section[section["ordered"] ? "ordered" : "any_of"].items;
  base.erase("any_of");
  base.erase("ordered");
  // Each alternative gets a copy of the keys around it.
  const auto& accelerators = base["accelerators"];
  const size_t choices = std::max(accelerators.items.size() + accelerators.members.size(), size_t{1});
  if (std::max(entries.size(), size_t{1}) * choices *
          (yaml::values_in(base) + yaml::values_in(flags.resources)) >
      100 * most_alternatives)
    return refuse(section.at, "resources has too many alternatives");

  if (entries.empty())
    ALOFT_TRY(add_alternatives(rules, base, flags, out, report));
  for (const auto& written : entries) {
    ALOFT_LET(entry, without_alias(written));
    if (const auto& own = entry["accelerators"]; own.is(kind::list) || own.members.size() > 1)
      return refuse(own.at, "an entry of any_of or ordered takes one accelerator", "write an entry for each");
    base.at = entry.at;
    ALOFT_TRY(add_alternatives(rules, overlay(base, entry), flags, out, report));
  }
  const auto is_estimated = [](const resources& one) { return one.estimated_runtime.has_value(); };
  if (std::ranges::any_of(out.alternatives, is_estimated) &&
      !std::ranges::all_of(out.alternatives, is_estimated))
    report.notice(section.at, "the alternatives that have no estimated_runtime are taken to run for an hour");
  const auto& autostop = out.alternatives.front().autostop;
  if (const auto& wait_for = flags.autostop["wait_for"]; wait_for && !(autostop && autostop->enabled))
    report.notice(wait_for.at, "this has no effect without autostop");
  return {};
}

} // namespace aloft
