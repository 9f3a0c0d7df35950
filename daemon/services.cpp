#include "daemon/services.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <fmt/core.h>

#include "actors/log.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "core/config/workspaces.hpp"
#include "core/json/value.hpp"
#include "daemon/api.hpp"
#include "daemon/bucket_service.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::daemon {
namespace {

constexpr std::uint64_t mib = 1 << 20;

std::string agent_path() {
  return os::parent_of(os::executable_path()) + "/aloft-agent";
}

/// Writes have a thread of their own, so that no upload or log can delay a `down`.
auto writer_for(storage::database& db) {
  return [&db, thread = std::make_shared<asio::thread_pool>(1)](storage::batch changes,
                                                                actors::callback<result<void>> done) {
    asio::post(*thread,
               [&db, changes = std::move(changes), done = std::move(done)] { done(db.write(changes)); });
  };
}

json_value section_of(const config& settings, const std::string& name) {
  return json_value::parse(settings.section(name)).value_or(json_value{});
}

managed::policy job_limits_of(const config& settings) {
  const auto jobs = section_of(settings, "jobs");
  managed::policy limits;
  if (const auto most = jobs["max_launching"].integer())
    limits.max_launching = static_cast<size_t>(*most);
  if (const auto most = jobs["max_running"].integer())
    limits.max_running = static_cast<size_t>(*most);
  if (const auto seconds = jobs["silence_seconds"].integer())
    limits.silence = std::chrono::seconds{*seconds};
  return limits;
}

/// The caps change at once, since the launch that found the new config is about to meet them.
void apply_new_config(services& daemon) {
  const auto rules = daemon.rules.current();
  actors::set_log_level(rules->settings.daemon.log_level);
  daemon.budgets.set_rules(rules->team.budgets);
  daemon.loop.post([&daemon] {
    daemon.control->review_budgets();
    daemon.rules_changed.notify_all();
  });
}

} // namespace

services::services(os::home where, std::string socket, const config_ptr& configured,
                   storage::state_directory opened)
    : home{std::move(where)},
      socket_path{std::move(socket)},
      settings{configured->settings.daemon},
      state{std::move(opened)},
      held{state.is_copy()},
      rules{home, configured, [this] { apply_new_config(*this); }},
      listener{loop, configured->team.listener, [this](exchange& http) { return handle(*this, http); }},
      uploads{home.state() + "/uploads", settings.upload_quota_mib * mib, settings.disk_reserve_mib * mib},
      logs{home.state() + "/logs", settings.log_quota_mib * mib, settings.disk_reserve_mib * mib},
      catalogs{loop, home.root},
      providers{{loop, state.identity(), home.root, agent_path(),
                 [this](std::string_view purpose) { return state.records().provider_secret(purpose); }}},
      links{{.loop = loop,
             .provider_of = [this](const account& which) -> provider& { return providers.of(which); },
             .uploads = uploads,
             .logs = logs,
             .agent = agent_path(),
             .on_output =
                 [this](const step_id& step) {
                   changes.announce(step.cluster);
                   log_usage.note_output();
                 }}},
      nodes{loop, links, providers, state.records()},
      world{.providers = providers,
            .volumes = providers,
            .nodes = nodes,
            .planner = attempts,
            .records = state.records(),
            .write = writer_for(state.db()),
            .now = os::now,
            .new_cluster_id = [] { return cluster_id{to_hex(os::random_bytes(7))}; },
            .changed = [this](const cluster_id& id) { loop.post([this, id] { changes.announce(id); }); },
            .broken =
                [this](const std::string& cause) {
                  actors::log(actors::severity::error, "", "",
                              "stopping, to start afresh from what is stored: " + cause);
                  loop.post([this] {
                    exit_code = 1;
                    loop.stop();
                  });
                },
            .policy = {settings.cancel_grace, &budgets},
            .max_clusters = settings.max_clusters,
            .job_limits = job_limits_of(configured->settings),
            .events_kept = section_of(configured->settings, "events")["keep"].integer().value_or(
                actors::usual_events_kept)},
      actor_system{actors::make_actor_system()} {}

result<void> services::start() {
  if (!os::exists(agent_path()))
    return fail(ec::not_found, "there is no aloft-agent beside aloftd, at " + agent_path(),
                "build or install all of aloft");
  const storage::access_records access{state.db()};
  ALOFT_TRY(users.load(access));
  ALOFT_TRY(tokens.load(access));
  ALOFT_TRY(listener.start());
  budgets.set_rules(rules.current()->team.budgets);
  buckets = std::make_shared<bucket_service>(*this);
  ALOFT_LET(started, actors::control_plane::start(*actor_system, world, held));
  control = std::move(started);
  return {};
}

awaitable<result<void>> services::check_health() {
  ALOFT_CO_LET(health, co_await ask<result<void>>([this](auto answer) { control->check_health(answer); }));
  co_return health;
}

awaitable<result<void>> services::store(storage::batch records) {
  ALOFT_CO_TRY(
      co_await ask<bool>([&](auto done) { control->store(std::move(records), [done] { done(true); }); }));
  co_return result<void>{};
}

awaitable<config_ptr> services::current_config() {
  return loop.offload([this] { return rules.refresh(); });
}

awaitable<result<config>> services::config_for(caller& by, std::vector<source_file> client_files) {
  co_return co_await loop.offload([&]() -> result<config> {
    const auto own = rules.refresh();
    ALOFT_LET(merged, load_config(registered_rules(), own->file, client_files));
    ALOFT_TRY(enter_workspace(by, merged, own->team));
    return std::move(merged);
  });
}

result<void> enter_workspace(caller& by, const config& settings, const team_settings& team) {
  const auto name = settings.workspace;
  const auto found = team.workspaces.find(name);
  if (found == team.workspaces.end())
    return fail(ec::not_found, fmt::format("there is no workspace {}", quote(name)),
                "`aloftctl workspaces` lists those that you may use");
  if (!by.is_admin && !found->second.admits(by.who.name))
    return fail(ec::forbidden, fmt::format("the workspace {} is private", quote(name)),
                "choose another with -w, or ask an admin to add you to its allowed_users");
  by.who.workspace = name;
  return {};
}

} // namespace aloft::daemon
