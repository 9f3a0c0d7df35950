#include "daemon/volume_planner.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/views.hpp"
#include "core/volume/holds.hpp"
#include "daemon/volume_survey.hpp"

namespace aloft::daemon {
namespace {

awaitable<std::optional<std::string>> scope_under(provider_kind& kind, const config& settings,
                                                  const account& where) {
  const auto accounts = co_await kind.accounts(settings);
  for (const auto& one : accounts.value_or(std::vector<account>{}))
    if (one.name == where.name)
      co_return one.scope;
  co_return std::nullopt;
}

/// A volume overrides the daemon's default namespace, but not one that the task has chosen.
awaitable<result<void>> check_scope(services& daemon, const volume_definition& pin, const config& settings,
                                    const config& defaults) {
  auto& kind = **std::ranges::find(daemon.providers.kinds(), pin.account.provider, &provider_kind::name);
  const auto chosen = co_await scope_under(kind, settings, pin.account);
  const auto usual = co_await scope_under(kind, defaults, pin.account);
  if (chosen && usual && chosen != usual && chosen != pin.account.scope)
    co_return fail(ec::invalid,
                   fmt::format("volume {} is in {}, but the task asks for the namespace {}", quote(pin.name),
                               to_string(pin.account), quote(*chosen)),
                   "a task runs where its volumes are, so leave the namespace out");
  co_return result<void>{};
}

} // namespace

awaitable<result<volume_plan>> plan_mounts(services& daemon, const loaded_task& loaded,
                                           const config& defaults, const caller& by) {
  if (loaded.task.volume_mounts.empty())
    co_return volume_plan{};
  ALOFT_CO_LET(census, co_await count_volumes(daemon));
  ALOFT_CO_LET(mounts, plan_volumes(loaded.task, census.volumes, by));
  if (!mounts.named.empty())
    ALOFT_CO_TRY(co_await check_scope(daemon, mounts.named.front().wanted, loaded.config, defaults));
  co_return std::move(mounts);
}

awaitable<result<void>> check_availability(services& daemon, const launch_command& launch,
                                           const volume_plan& mounts, const caller& by) {
  ALOFT_CO_LET(census, co_await count_volumes(daemon));
  ALOFT_CO_TRY(check_holds(launch, by, census.volumes, census.holds));
  const bool users_matter = std::ranges::any_of(
      mounts.named, [](const volume_record& one) { return is_exclusive(one.backing->access); });
  const auto sightings = co_await survey_volumes(daemon, mounts.named, users_matter);
  for (const auto& record : mounts.named) {
    const auto& seen = sightings.at(record.wanted.name);
    if (seen)
      ALOFT_CO_TRY(check_sighting(record.wanted.name, record.backing->access, *seen));
    // The create looks again, but only on the first volume's server.
    else if (record.wanted.account != mounts.named.front().wanted.account)
      co_return fail(seen.error().code,
                     fmt::format("volume {}: {}", quote(record.wanted.name), seen.error().message),
                     seen.error().hint);
  }
  co_return result<void>{};
}

std::vector<std::string> unmounted_volumes(const task& work, const actors::cluster_summary& cluster) {
  std::vector<std::string> notices;
  for (const auto& mount : work.volume_mounts)
    if (std::ranges::none_of(cluster.volumes, [&](const volume_use& use) {
          return use.target == mount.target && use.name == mount.name.value_or("");
        }))
      notices.push_back(
          fmt::format("cluster {} does not have the task's volume at {}, and exec mounts nothing",
                      quote(cluster.view.name), quote(mount.target)));
  return notices;
}

} // namespace aloft::daemon
