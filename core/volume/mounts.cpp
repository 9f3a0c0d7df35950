#include "core/volume/mounts.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/views.hpp"
#include "core/volume/holds.hpp"
#include "core/volume/views.hpp"

namespace aloft {
namespace {

bool clash(const std::string& one, const std::string& other) {
  return !one.empty() && !other.empty() && one != other;
}

/// With no empty or `.` part, so that equal paths compare equal.
std::string plain_sub_path(std::string_view path) {
  std::vector<std::string> steps;
  for (const auto step : split(path, '/'))
    if (!step.empty() && step != ".")
      steps.emplace_back(step);
  return join(steps, "/");
}

result<void> add_named(volume_plan& plan, const volume_record& record, int num_nodes) {
  const auto& here = record.wanted;
  if (num_nodes > 1 && is_exclusive(record.backing->access))
    return fail(ec::invalid,
                fmt::format("volume {} is {}, so only one node can mount it, and the task has {}",
                            quote(here.name), to_string(record.backing->access), num_nodes),
                "use a ReadWriteMany volume, or num_nodes: 1");
  for (const auto& earlier : plan.named) {
    const auto& there = earlier.wanted;
    if (there.name == here.name)
      return {};
    if (!are_named_alike(there.account, here.account) || clash(there.region, here.region) ||
        clash(there.zone, here.zone))
      return fail(ec::invalid,
                  fmt::format("volume {} is in {}, and volume {} in {}", quote(there.name),
                              to_string(there.account), quote(here.name), to_string(here.account)),
                  "a task's volumes must all be in one place");
  }
  plan.named.push_back(record);
  return {};
}

/// Files go to the deepest mount above their target.
result<void> check_files(const task& work, const std::vector<volume_use>& uses) {
  for (const auto& files : work.local_mounts) {
    const volume_use* under = nullptr;
    for (const auto& use : uses)
      if (files.target.starts_with(use.target + "/") && (!under || use.target.size() > under->target.size()))
        under = &use;
    if (under != nullptr && under->access == volume_access::read_only_many)
      return fail(ec::invalid,
                  fmt::format("cannot copy files to {}: volume {} is mounted read-only at {}",
                              quote(files.target), quote(under->name), quote(under->target)),
                  "give them a target outside that volume");
  }
  return {};
}

} // namespace

result<void> volume_plan::check(const infra& place) const {
  for (const auto& record : named) {
    const auto& wanted = record.wanted;
    if (clash(place.cloud, wanted.account.provider) || clash(place.region, wanted.region) ||
        clash(place.zone, wanted.zone))
      return fail(ec::invalid,
                  fmt::format("volume {} is on {}, but the task asks for {}", quote(wanted.name),
                              infra_of_volume(wanted), printable(to_string(place))),
                  "a task runs where its volumes are, so leave infra out");
  }
  return {};
}

bool volume_plan::allows(const offer& node) const {
  return (named.empty() || node.account == named.front().wanted.account) &&
         check({node.account.provider, node.region, node.zone});
}

result<volume_plan> plan_volumes(const task& work, const volume_table& volumes, const caller& by) {
  volume_plan plan;
  for (const auto& mount : work.volume_mounts) {
    if (!mount.target.starts_with('/'))
      return fail(ec::invalid, fmt::format("cannot mount a volume at {}", quote(mount.target)),
                  "use an absolute path, such as /root/data where the image runs as root: a node's home "
                  "directory is not known before it runs");
    volume_use use{.target = mount.target, .sub_path = plain_sub_path(mount.sub_path.value_or(""))};
    if (const auto& spec = mount.ephemeral) {
      use.access = spec->access;
      use.size_gib = spec->size_gib.value_or(0);
      use.storage_class = spec->storage_class;
      use.labels = spec->labels;
    } else {
      ALOFT_LET(record, find_mountable(mount.name.value_or(""), volumes, by));
      ALOFT_TRY(add_named(plan, *record, work.num_nodes));
      use.access = mount.read_only ? volume_access::read_only_many : record->backing->access;
      use.name = record->wanted.name;
      use.id = record->backing->id;
    }
    plan.uses.push_back(std::move(use));
  }
  ALOFT_TRY(check_files(work, plan.uses));
  return plan;
}

} // namespace aloft
