#include "daemon/bucket_ledger.hpp"

#include <algorithm>
#include <fnmatch.h>

#include <fmt/core.h>

#include "actors/log.hpp"
#include "core/base/add_once.hpp"
#include "core/base/text.hpp"
#include "daemon/services.hpp"
#include "os/system.hpp"
#include "provision/buckets/addresses.hpp"
#include "storage/managed_records.hpp"

namespace aloft::daemon {
namespace {

using finding = buckets::rclone::finding;

/// From the end of a submission's preparation until it is stored or refused.
constexpr duration admission_time = 1min;
constexpr duration sweep_interval = 2s;
constexpr duration longest_sweep_interval = 10min;
/// While a holder is expected, so that one that lives only briefly is seen.
constexpr duration brisk_interval = 100ms;

std::vector<std::string> names_of(const std::vector<bucket_holder>& holders) {
  std::vector<std::string> names;
  for (const auto& one : holders)
    names.push_back(fmt::format("{} {}", name_of(one.kind), one.name));
  return names;
}

bool is_selected_by(const std::string& pattern, const bucket_place& place) {
  return pattern == buckets::url_of(place) || ::fnmatch(pattern.c_str(), place.name.c_str(), 0) == 0;
}

result<void> check_same_store(const bucket_record& record, const buckets::desk::client& client) {
  if (record.endpoint == client.endpoint)
    return {};
  const auto shown = [](const std::string& endpoint) {
    return endpoint.empty() ? "its usual address" : endpoint;
  };
  return fail(ec::conflict,
              fmt::format("{} was made at {}, and the store is now at {}", buckets::url_of(record.place),
                          shown(record.endpoint), shown(client.endpoint)),
              "put the address back, or forget the bucket with `aloftctl storage delete --purge`");
}

} // namespace

bucket_ledger::bucket_ledger(services& daemon, buckets::desk& desk)
    : daemon_{daemon}, desk_{desk}, records_{daemon.state.db(), daemon.state.records().secrets()} {}

bucket_ledger::pin bucket_ledger::expect(const bucket_holder& holder) {
  std::erase_if(expected_,
                [](const auto& one) { return one.second.pin.expired() && os::now() > one.second.until; });
  auto made = expected_[holder].pin.lock();
  if (!made)
    made = pin{this, [this, holder](void*) { expected_[holder].until = os::now() + admission_time; }};
  expected_[holder].pin = made;
  return made;
}

awaitable<result<void>> bucket_ledger::hold(claim wanted) {
  const auto& place = wanted.place;
  const auto own_turn = co_await take_turn(place);
  ALOFT_CO_LET(known, co_await find(place));
  if (!known && !wanted.is_persistent)
    co_return result<void>{};
  ALOFT_CO_LET(client, co_await desk_.open(place, bucket_rights::daemons));
  if (known)
    ALOFT_CO_TRY(check_same_store(*known, client));
  if (known && known->state == bucket_state::deleting) {
    ALOFT_CO_TRY(co_await destroy(*std::exchange(known, {})));
    if (!wanted.is_persistent)
      co_return fail(ec::not_found, buckets::url_of(place) + " has been deleted");
  }
  ALOFT_CO_LET(found, co_await client.rclone.look_at(""));
  if (!known && found != finding::no_bucket)
    co_return result<void>{};
  if (known && known->state == bucket_state::creating && found == finding::objects)
    co_return co_await erase(place);

  auto record =
      known.value_or(bucket_record{.place = place,
                                   .endpoint = client.endpoint,
                                   .is_persistent = false,
                                   .user = wanted.user,
                                   .created_at = os::now(),
                                   .alias = wanted.is_name_secret ? records_.alias_of(place.name) : ""});
  // Whoever makes it deletes it.
  if (found == finding::no_bucket)
    record.place = place;
  record.is_persistent |= wanted.is_persistent.value_or(false);
  record.state = found == finding::no_bucket ? bucket_state::creating : bucket_state::ready;
  add_once(record.holders, wanted.holder);
  ALOFT_CO_TRY(co_await put(record));
  has_news_ = true;
  changed_.notify_all();
  if (record.state == bucket_state::creating)
    co_return co_await create(std::move(record), client.rclone);
  co_return result<void>{};
}

awaitable<result<void>> bucket_ledger::create(bucket_record record, buckets::rclone client) {
  const auto made = co_await client.create();
  const auto found = co_await client.look_at("");
  if (made && found && *found != finding::no_bucket) {
    record.state = bucket_state::ready;
    co_return co_await put(std::move(record));
  }
  // Otherwise it may exist, and its record stays.
  if (!made && (found ? *found == finding::no_bucket : found.error().code == ec::forbidden))
    ALOFT_CO_TRY(co_await erase(record.place));
  ALOFT_CO_TRY(made);
  ALOFT_CO_TRY(found);
  co_return fail(ec::failed, buckets::url_of(record.place) + " is missing, though it was created",
                 "another account may have a bucket of that name");
}

awaitable<result<bool>> bucket_ledger::forget_if_foreign(bucket_record record) {
  if (record.state != bucket_state::creating)
    co_return false;
  ALOFT_CO_LET(client, co_await desk_.open(record.place, bucket_rights::daemons));
  ALOFT_CO_TRY(check_same_store(record, client));
  ALOFT_CO_LET(found, co_await client.rclone.look_at(""));
  if (found != finding::objects)
    co_return false;
  ALOFT_CO_TRY(co_await erase(record.place));
  co_return true;
}

awaitable<result<void>> bucket_ledger::destroy(bucket_record record) {
  record.state = bucket_state::deleting;
  ALOFT_CO_TRY(co_await put(record));
  ALOFT_CO_LET(client, co_await desk_.open(record.place, bucket_rights::daemons));
  ALOFT_CO_TRY(check_same_store(record, client));
  const auto deleted = co_await client.rclone.destroy();
  if (!deleted) {
    const auto found = co_await client.rclone.look_at("");
    if (!found || *found != finding::no_bucket)
      co_return deleted;
  }
  co_return co_await erase(record.place);
}

awaitable<result<void>> bucket_ledger::remove(bucket_place place, bool forget) {
  const auto own_turn = co_await take_turn(place);
  ALOFT_CO_LET(known, co_await find(place));
  if (!known)
    co_return result<void>{};
  ALOFT_CO_LET(holders, co_await last_users_of(*known));
  if (!holders.empty())
    co_return fail(ec::conflict,
                   fmt::format("{} is in use by {}", buckets::url_of(place), join(names_of(holders), ", ")),
                   "take that down, or cancel it, first");
  const auto is_foreign = co_await forget_if_foreign(*known);
  if (forget && is_foreign.value_or(true))
    co_return co_await erase(place);
  ALOFT_CO_TRY(is_foreign);
  if (*is_foreign)
    co_return fail(ec::conflict,
                   buckets::url_of(place) +
                       " has objects that aloft did not write, so it was forgotten, and not deleted",
                   "delete it with the store's own tools, if it is yours");
  const auto deleted = co_await destroy(*known);
  if (!deleted && forget)
    co_return co_await erase(place);
  if (!deleted) {
    progress_[place].error = deleted.error().message;
    has_news_ = true;
    changed_.notify_all();
  }
  co_return deleted;
}

awaitable<result<std::vector<api::bucket>>> bucket_ledger::views(std::optional<std::string> pattern) {
  ALOFT_CO_LET(all, co_await records());
  std::vector<api::bucket> made;
  for (const auto& one : all) {
    const auto shown = one.shown_place();
    if (pattern && !is_selected_by(*pattern, one.place) && !is_selected_by(*pattern, shown))
      continue;
    ALOFT_CO_LET(holders, co_await live_among(one.holders));
    const auto progress = progress_.find(one.place);
    auto reason = progress == progress_.end() ? std::nullopt : progress->second.error;
    if (reason)
      conceal(*reason, one.secrets());
    made.push_back({shown.name, shown.store, buckets::url_of(shown), one.state, reason, one.is_persistent,
                    names_of(holders), one.user, one.created_at});
  }
  co_return made;
}

awaitable<result<std::vector<bucket_holder>>> bucket_ledger::live_among(std::vector<bucket_holder> holders) {
  if (holders.empty())
    co_return holders;
  // Before the others are asked, since it is stored before it ceases to be expected.
  std::set<bucket_holder> awaited;
  for (const auto& [holder, one] : expected_)
    if (!one.pin.expired() || os::now() < one.until)
      awaited.insert(holder);
  ALOFT_CO_LET(clusters, co_await daemon_.ask<std::vector<actors::summary_ptr>>([this](auto done) {
    daemon_.control->find_clusters({.by = {.is_admin = true}, .all_users = true}, done);
  }));
  const auto seen = co_await daemon_.loop.offload([&] {
    std::set<bucket_holder> live;
    for (const auto& cluster : clusters)
      live.insert({holder_kind::cluster, cluster->view.name});
    const storage::managed_records submissions{daemon_.state.records()};
    for (const auto& one : holders)
      if (one.kind == holder_kind::submission && submissions.has_source({one.name}).value_or(true))
        live.insert(one);
    return live;
  });
  std::erase_if(expected_, [&](const auto& one) {
    return one.second.pin.expired() && (seen.contains(one.first) || os::now() > one.second.until);
  });
  std::erase_if(holders, [&](const auto& one) {
    return !seen.contains(one) && !awaited.contains(one) && !expected_.contains(one);
  });
  co_return holders;
}

awaitable<result<std::vector<bucket_holder>>> bucket_ledger::last_users_of(bucket_record record) {
  ALOFT_CO_LET(holders, co_await live_among(record.holders));
  if (!holders.empty())
    co_return holders;
  co_return co_await daemon_.loop.offload([&]() -> result<std::vector<bucket_holder>> {
    const auto& stored = daemon_.state.records();
    ALOFT_LET(ids, stored.live_clusters());
    for (const auto& id : ids)
      if (const auto cluster = stored.find_cluster(id).value_or(std::nullopt);
          cluster && std::ranges::count(cluster->buckets, record.place, &bucket_use::place) > 0)
        holders.push_back({holder_kind::cluster, cluster->name});
    return holders;
  });
}

awaitable<result<void>> bucket_ledger::settle(bucket_place place) {
  const auto own_turn = co_await take_turn(place);
  ALOFT_CO_LET(known, co_await find(place));
  if (!known)
    co_return result<void>{};
  ALOFT_CO_LET(holders, co_await last_users_of(*known));
  known->holders = holders;
  const bool is_due = known->state == bucket_state::deleting || (holders.empty() && !known->is_persistent);
  if (!is_due)
    co_return co_await put(*known);
  ALOFT_CO_LET(is_foreign, co_await forget_if_foreign(*known));
  if (is_foreign)
    co_return result<void>{};
  co_return co_await destroy(*known);
}

awaitable<void> bucket_ledger::settle_and_note(bucket_record record) {
  const auto& place = record.place;
  const auto done = concealed(co_await settle(place), record.secrets());
  if (done) {
    progress_.erase(place);
    co_return;
  }
  auto& progress = progress_[place];
  progress.is_under_way = false;
  progress.not_before = os::now() + backoff(++progress.failures, 2s, 10min);
  progress.error = done.error().message;
  actors::log(actors::severity::warning, "", "", done.error().message);
}

awaitable<result<bool>> bucket_ledger::sweep() {
  ALOFT_CO_LET(all, co_await records());
  std::vector<bucket_holder> holders;
  for (const auto& one : all)
    holders.insert(holders.end(), one.holders.begin(), one.holders.end());
  ALOFT_CO_LET(listed, co_await live_among(holders));
  const std::set live(listed.begin(), listed.end());
  bool has_work = !holders.empty();
  for (const auto& one : all) {
    const bool is_due =
        one.state == bucket_state::deleting || (one.holders.empty() && !one.is_persistent) ||
        !std::ranges::all_of(one.holders, [&](const auto& holder) { return live.contains(holder); });
    has_work |= is_due;
    if (!is_due || os::now() < progress_[one.place].not_before)
      continue;
    quiet_sweeps_ = 0;
    if (!std::exchange(progress_[one.place].is_under_way, true))
      daemon_.loop.spawn(settle_and_note(one));
  }
  co_return has_work;
}

awaitable<void> bucket_ledger::follow_events() {
  bulletin::subscription events{daemon_.changes, actors::topic_of_events()};
  while (true) {
    const bool has_come = co_await events.next(24h);
    // After the first quiet sweep, the next is near anyway.
    if (has_come && std::exchange(quiet_sweeps_, 0) > 1)
      changed_.notify_all();
  }
}

awaitable<void> bucket_ledger::keep_sweeping() {
  daemon_.loop.spawn(follow_events());
  while (true) {
    has_news_ = false;
    const auto has_work = daemon_.held ? true : (co_await sweep()).value_or(true);
    if (!has_work || daemon_.held || !expected_.empty())
      quiet_sweeps_ = 0;
    const duration pause =
        expected_.empty() ? backoff(++quiet_sweeps_, sweep_interval, longest_sweep_interval) : brisk_interval;
    if (!has_news_)
      co_await changed_.wait(has_work ? std::optional{pause} : std::nullopt);
  }
}

awaitable<bucket_ledger::turn> bucket_ledger::take_turn(bucket_place place) {
  std::erase_if(lines_, [](const auto& one) { return one.second.expired(); });
  auto line = lines_[place].lock();
  if (!line)
    lines_[place] = line = std::make_shared<io::semaphore>(1);
  auto permit = co_await line->acquire();
  co_return turn{std::move(line), std::move(permit)};
}

awaitable<result<std::vector<bucket_record>>> bucket_ledger::records(std::string name) const {
  co_return co_await daemon_.loop.offload([&] { return records_.list(name); });
}

awaitable<result<std::optional<bucket_record>>> bucket_ledger::find(bucket_place place) const {
  co_return co_await daemon_.loop.offload([&] { return records_.find(place); });
}

awaitable<result<void>> bucket_ledger::put(bucket_record record) const {
  co_return co_await daemon_.loop.offload([&] { return records_.put(record); });
}

awaitable<result<void>> bucket_ledger::erase(bucket_place place) {
  progress_.erase(place);
  co_return co_await daemon_.loop.offload([&] { return records_.erase(place); });
}

} // namespace aloft::daemon
