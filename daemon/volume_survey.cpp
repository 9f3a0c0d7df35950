#include "daemon/volume_survey.hpp"

#include <fmt/core.h>

#include "core/cluster/views.hpp"
#include "provision/volume_service.hpp"

namespace aloft::daemon {
namespace {

constexpr std::chrono::seconds wait_for_account = 10s;

/// It outlives the caller if an account answers late.
struct survey {
  volume_sightings sightings;
  size_t pending = 0;
  io::condition changed;
};

awaitable<void> ask_account(volume_service& service, std::vector<volume_record> subjects, bool with_users,
                            std::shared_ptr<survey> all) {
  std::vector<std::string> ids;
  for (const auto& one : subjects)
    ids.push_back(one.backing->id);
  const auto seen = co_await service.survey(std::move(ids), with_users);
  for (size_t i = 0; i < subjects.size(); ++i)
    all->sightings[subjects[i].wanted.name] =
        seen ? result<volume_sighting>{seen->at(i)} : fail(seen.error());
  --all->pending;
  all->changed.notify_all();
}

} // namespace

awaitable<result<volume_census>> count_volumes(services& daemon) {
  return daemon.ask<volume_census>([&daemon](auto done) { daemon.control->count_volumes(done); });
}

awaitable<volume_sightings> survey_volumes(services& daemon, std::vector<volume_record> subjects,
                                           bool with_users) {
  const auto all = std::make_shared<survey>();
  std::map<account, std::vector<volume_record>> by_account;
  for (auto& one : subjects) {
    if (one.phase != volume_phase::created)
      continue;
    const auto where = one.wanted.account;
    all->sightings[one.wanted.name] =
        fail(ec::unavailable,
             fmt::format("{} did not answer within {} s", to_string(where), wait_for_account.count()));
    by_account[where].push_back(std::move(one));
  }
  all->pending = by_account.size();
  for (auto& [where, its_own] : by_account)
    daemon.loop.spawn(ask_account(daemon.providers.volumes_of(where), std::move(its_own), with_users, all));
  using std::chrono::steady_clock;
  for (const auto deadline = steady_clock::now() + wait_for_account;
       all->pending > 0 && steady_clock::now() < deadline;)
    co_await all->changed.wait(std::chrono::ceil<duration>(deadline - steady_clock::now()));
  co_return all->sightings;
}

} // namespace aloft::daemon
