#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/config/load.hpp"
#include "core/volume/views.hpp"
#include "daemon/api.hpp"
#include "daemon/planner.hpp"
#include "daemon/volume_survey.hpp"
#include "provision/registered_rules.hpp"
#include "provision/volume_service.hpp"

namespace aloft::daemon {
namespace {

struct checked_volume {
  volume_file file;
  config settings;
};

/// It blocks.
result<checked_volume> check_volume(services& daemon, const volume_input& input, caller& by) {
  ALOFT_TRY(check_disk(daemon));
  ALOFT_LET(file, load_volume_file(registered_rules(), input));
  const auto own = daemon.rules.refresh();
  ALOFT_LET(settings, load_config(registered_rules(), own->file, input.config_files));
  ALOFT_TRY(enter_workspace(by, settings, own->team));
  ALOFT_TRY(check_privileges(settings, by, "kubernetes"));
  for (const auto& found : settings.findings)
    if (found.blocks)
      return fail(ec::unsupported, found.message, found.hint);
  return checked_volume{std::move(file), std::move(settings)};
}

/// The account that the file names, or else the first that a launch would try.
awaitable<result<account>> choose_account(services& daemon, const checked_volume& checked, const caller& by) {
  const auto& spec = checked.file.spec;
  const auto& kinds = daemon.providers.kinds();
  const auto kind = std::ranges::find(kinds, spec.place.cloud, &provider_kind::name);
  if (kind == kinds.end() || !(*kind)->has_volumes())
    co_return fail(no_such_provider(daemon, spec.place.cloud));
  ALOFT_CO_TRY(check_allowed(**kind, checked.settings, by));
  ALOFT_CO_LET(accounts, co_await (*kind)->accounts(checked.settings));
  // An account with a name is a region, as a context is. One without has many.
  const auto found = std::ranges::find_if(accounts, [&](const account& one) {
    return spec.place.region.empty() || one.name.empty() || one.name == spec.place.region;
  });
  if (found == accounts.end())
    co_return fail(ec::not_found,
                   fmt::format("{} has no account or context {} that may be used", spec.place.cloud,
                               quote(spec.place.region)),
                   "`aloftctl check` lists those that may");
  auto chosen = *found;
  if (spec.namespace_name.value_or("").empty() || spec.namespace_name == chosen.scope)
    co_return chosen;
  if (!by.is_admin)
    co_return fail(ec::forbidden,
                   "only an admin can choose a volume's namespace: it would act with the daemon's rights",
                   "remove config.namespace, to use " + quote(chosen.scope));
  chosen.scope = *spec.namespace_name;
  co_return chosen;
}

volume_definition define(const volume_file& file, const account& where) {
  const auto& spec = file.spec;
  return {.name = spec.name,
          .type = volume_type_named(spec.type),
          .account = where,
          .region = spec.place.region.empty() ? where.name : spec.place.region,
          .zone = spec.place.zone,
          .imports = file.imports,
          .size_gib = spec.size_gib,
          .access = file.imports && !file.names_access ? std::nullopt : std::optional{spec.access},
          .storage_class = spec.storage_class,
          .labels = spec.labels};
}

awaitable<result<api::volume_change>> carry_out(services& daemon, volume_command order) {
  ALOFT_CO_LET(answer, co_await daemon.ask<result<volume_receipt>>(
                           [&](auto done) { daemon.control->change_volume(order, done); }));
  ALOFT_CO_TRY(answer);
  co_return api::volume_change{order.name(), answer->changed, answer->notices};
}

struct volume_filter {
  /// Empty selects all.
  std::vector<std::string> names;
  /// Otherwise, with no names, only the caller's own. A name selects what the caller may see.
  bool all_users = false;
  bool refresh = false;
};

awaitable<result<std::vector<api::volume>>> find_volumes(api_call& call, volume_filter filter) {
  ALOFT_CO_LET(census, co_await count_volumes(call.daemon));
  std::vector<volume_record> chosen;
  for (const auto& [name, state] : census.volumes) {
    const bool is_named = std::ranges::find(filter.names, name) != filter.names.end();
    if ((is_named || filter.names.empty()) &&
        call.by.selects(state.record.owner, is_named || filter.all_users))
      chosen.push_back(state.record);
  }
  const auto sightings =
      filter.refresh ? co_await survey_volumes(call.daemon, chosen, true) : volume_sightings{};
  std::vector<api::volume> views;
  for (const auto& record : chosen) {
    const auto seen = sightings.find(record.wanted.name);
    views.push_back(view_of(census.volumes.at(record.wanted.name), census,
                            seen == sightings.end() ? nullptr : &seen->second));
  }
  co_return views;
}

} // namespace

api_reply list_volumes(api_call& call) {
  ALOFT_CO_LET(all_users, call.flag("all_users"));
  ALOFT_CO_LET(refresh, call.flag("refresh"));
  ALOFT_CO_LET(views, co_await find_volumes(call, {call.parameters("name"), all_users, refresh}));
  co_return co_await call.reply(views);
}

api_reply apply_volume(api_call& call) {
  auto& daemon = call.daemon;
  ALOFT_CO_LET(input, co_await call.body<volume_input>());
  ALOFT_CO_LET(checked, co_await daemon.loop.offload([&] { return check_volume(daemon, input, call.by); }));
  call.announce("apply a volume", checked.file.spec.name);
  ALOFT_CO_LET(where, co_await choose_account(daemon, checked, call.by));
  const auto wanted = define(checked.file, where);
  const auto& service = daemon.providers.volumes_of(where);
  ALOFT_CO_TRY(service.validate(wanted));
  ALOFT_CO_LET(change,
               co_await carry_out(daemon, {call.by, apply_volume_command{wanted, service.settling_time()}}));
  ALOFT_CO_LET(views, co_await find_volumes(call, {.names = {wanted.name}, .refresh = true}));
  if (!views.empty())
    change.volume = std::move(views.front());
  co_return co_await call.reply(change);
}

api_reply delete_volume(api_call& call) {
  ALOFT_CO_LET(purge, call.flag("purge"));
  ALOFT_CO_LET(
      change, co_await carry_out(call.daemon, {call.by, delete_volume_command{call.arguments.at(0),
                                                                              call.parameter("id"), purge}}));
  co_return co_await call.reply(change);
}

} // namespace aloft::daemon
