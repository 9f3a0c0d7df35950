#include "core/volume/lifecycle.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/lifecycle.hpp"
#include "core/cluster/views.hpp"
#include "core/volume/holds.hpp"
#include "core/volume/views.hpp"

namespace aloft {
namespace {

constexpr size_t most_volumes = 10'000;
/// After this many failures in a row a create is given up, and those who wait for a deletion are told.
constexpr int most_errors = 4;
/// How long a client waits for a deletion. It covers a settling time, and is within the API's own limit.
constexpr duration deletion_patience = 40s;
constexpr duration volume_purge_patience = 10s;

void answer_appliers(volume& state, const result<volume_receipt>& outcome) {
  for (const auto ticket : std::exchange(state.progress.applying, {}))
    state.progress.answers.push_back({ticket, outcome});
}

void answer_deleters(volume& state, const result<volume_receipt>& outcome) {
  for (const auto& [ticket, until] : std::exchange(state.progress.deleting, {}))
    state.progress.answers.push_back({ticket, outcome});
}

/// A call that is in flight stays so, and the next follows it at once.
void enter(volume& state, volume_phase phase) {
  state.record.phase = phase;
  state.progress.call.failures = state.progress.errors = 0;
  state.progress.call.not_before = {};
  state.progress.trouble.clear();
}

void doubt(volume_record& record, timestamp now) {
  if (!record.wanted.imports)
    record.doubt_until = now + record.settling_time;
}

void finish_deletion(volume& state, std::vector<std::string> notices) {
  const auto& record = state.record;
  if (record.wanted.imports && record.backing)
    notices.push_back(fmt::format("volume {} was imported, so {} and its data are kept",
                                  quote(record.wanted.name), quote(record.backing->id)));
  enter(state, volume_phase::gone);
  answer_deleters(state, volume_receipt{true, std::move(notices)});
}

/// What the volume has where `asked` wants something else.
std::vector<std::string> differences(const volume_definition& has, const volume_definition& asked) {
  std::vector<std::string> found;
  const auto compare = [&](std::string_view what, auto describe) {
    if (const std::string is = describe(has), should = describe(asked); is != should)
      found.push_back(fmt::format("its {} is {}, not {}", what, is, should));
  };
  using spec = const volume_definition&;
  compare("storage", [](spec one) { return one.imports ? "imported from " + quote(*one.imports) : "new"; });
  if (!found.empty())
    return found;
  compare("type", [](spec one) { return to_string(one.type); });
  compare("account", [](spec one) { return to_string(one.account); });
  if (has.account == asked.account)
    compare("place", infra_of_volume);
  compare("size", [](spec one) { return one.size_gib ? fmt::format("{} GiB", *one.size_gib) : "unset"; });
  compare("access mode", [](spec one) { return std::string{one.access ? to_string(*one.access) : "unset"}; });
  compare("storage class", [](spec one) { return one.storage_class ? quote(*one.storage_class) : "unset"; });
  if (has.labels != asked.labels)
    found.emplace_back("its labels differ");
  return found;
}

result<void> admit_again(volume& state, const volume_definition& asked, const caller& by,
                         volume_ticket ticket) {
  const auto& record = state.record;
  if (!by.may_touch(record.owner))
    return fail(not_your_volume(asked.name));
  if (record.phase == volume_phase::deleting)
    return fail(ec::conflict, fmt::format("volume {} is being deleted", quote(asked.name)),
                "wait until `aloftctl volumes ls` no longer shows it, or choose another name");
  if (const auto found = differences(record.wanted, asked); !found.empty())
    return fail(ec::conflict, fmt::format("volume {} exists, and {}", quote(asked.name), join(found, "; ")),
                "a volume is never changed: choose another name, or delete this one first");
  if (record.phase == volume_phase::creating)
    state.progress.applying.push_back(ticket);
  else
    state.progress.answers.push_back({ticket, volume_receipt{}});
  return {};
}

result<void> admit_apply(volume_table& volumes, const apply_volume_command& apply, const caller& by,
                         const volume_admission& entry) {
  if (const auto found = volumes.find(apply.wanted.name); found != volumes.end())
    return admit_again(found->second, apply.wanted, by, entry.ticket);
  if (apply.wanted.imports && !by.is_admin)
    return fail(ec::forbidden, "only an admin can import a volume: it would open anyone's data to its owner",
                "make a new volume, without use_existing");
  if (volumes.size() >= most_volumes)
    return fail(ec::too_large, fmt::format("the daemon has {} volumes, which is its limit", volumes.size()),
                "delete some");
  volumes[apply.wanted.name] = {{.token = entry.token,
                                 .wanted = apply.wanted,
                                 .owner = by.who,
                                 .created_at = entry.now,
                                 .settling_time = apply.settling_time},
                                {.applying = {entry.ticket}}};
  return {};
}

/// An import promises that its data is kept, and is the nearest thing to a rename.
result<void> check_not_imported(const volume_record& subject, const volume_table& volumes) {
  if (subject.wanted.imports || subject.phase == volume_phase::deleting)
    return {};
  for (const auto& [name, other] : volumes)
    if (other.record.wanted.imports && other.record.phase == volume_phase::created &&
        share_storage(other.record, subject))
      return fail(
          ec::conflict,
          fmt::format("cannot delete volume {}: volume {} imports its storage, and would lose its data",
                      quote(subject.wanted.name), quote(name)),
          fmt::format("if the data is to go, run `aloftctl volumes delete {}` first", name));
  return {};
}

result<void> admit_delete(volume_table& volumes, const std::vector<volume_hold>& holds,
                          const delete_volume_command& order, const caller& by,
                          const volume_admission& entry) {
  const auto found = volumes.find(order.name);
  if (found == volumes.end())
    return order.token ? result<void>{} : fail(no_such_volume(order.name));
  auto& state = found->second;
  auto& record = state.record;
  if (order.token && *order.token != record.token) {
    state.progress.answers.push_back({entry.ticket, volume_receipt{}});
    return {};
  }
  if (!by.may_touch(record.owner))
    return fail(not_your_volume(order.name));
  // To forget a name harms only the clusters that hold the storage by that name.
  const bool only_forgets = order.purge && record.wanted.imports;
  auto relevant = holds;
  std::erase_if(relevant, [&](const volume_hold& hold) { return only_forgets && hold.volume != order.name; });
  if (const auto holders = holders_of(record, volumes, relevant); !holders.empty())
    return fail(volume_in_use(order.name, holders));
  ALOFT_TRY(check_not_imported(record, volumes));

  answer_appliers(state, fail(ec::conflict, fmt::format("volume {} was deleted by {} while it was created",
                                                        quote(order.name), by.who.name)));
  // Also if it is being deleted already: whoever asks again may have mended what stood in the way.
  enter(state, volume_phase::deleting);
  state.progress.deleting[entry.ticket] = entry.now + deletion_patience;
  if (only_forgets)
    finish_deletion(state, {});
  else if (order.purge && !record.forget_at)
    record.forget_at = entry.now + volume_purge_patience;
  return {};
}

void advance_deletion(volume& state, agenda& owed) {
  const auto& record = state.record;
  auto& progress = state.progress;
  const bool is_stuck = progress.errors >= most_errors;
  const auto why = progress.trouble.empty() ? "the provider has not confirmed it" : progress.trouble;
  if (record.forget_at && (is_stuck || owed.reached(*record.forget_at)))
    return finish_deletion(
        state, {fmt::format("the storage of volume {} ({}) may still exist in {}, and bill: {}",
                            quote(record.wanted.name), record.backing ? record.backing->id : record.token,
                            to_string(record.wanted.account), why)});
  std::erase_if(progress.deleting, [&](const auto& waiter) {
    if (!is_stuck && !owed.reached(waiter.second))
      return false;
    progress.answers.push_back(
        {waiter.first,
         fail(ec::failed, fmt::format("volume {} is not deleted yet: {}", quote(record.wanted.name), why),
              "the daemon keeps trying; `aloftctl volumes delete --purge` gives up")});
    return true;
  });
}

} // namespace

const std::string& volume_command::name() const {
  const auto* apply = std::get_if<apply_volume_command>(&action);
  return apply != nullptr ? apply->wanted.name : std::get<delete_volume_command>(action).name;
}

result<void> admit(volume_table& volumes, const std::vector<volume_hold>& holds, const volume_command& order,
                   const volume_admission& entry) {
  if (const auto* apply = std::get_if<apply_volume_command>(&order.action))
    return admit_apply(volumes, *apply, order.by, entry);
  return admit_delete(volumes, holds, std::get<delete_volume_command>(order.action), order.by, entry);
}

void on_created(volume& state, const result<volume_creation>& outcome, timestamp now) {
  auto& record = state.record;
  auto& progress = state.progress;
  progress.call.in_flight = false;
  if (outcome)
    record.backing = outcome->backing;
  else if (outcome.error().code == ec::outcome_unknown)
    doubt(record, now);
  if (record.phase != volume_phase::creating)
    return;
  if (outcome) {
    enter(state, volume_phase::created);
    return answer_appliers(state, volume_receipt{true, outcome->notices});
  }
  const auto& why = outcome.error();
  if (may_work_again(why) && ++progress.errors < most_errors) {
    progress.trouble = why.message;
    return progress.call.failed(now, 250ms, 4s);
  }
  enter(state, record.doubt_until ? volume_phase::deleting : volume_phase::gone);
  answer_appliers(state,
                  fail(may_work_again(why) ? ec::failed : why.code,
                       fmt::format("cannot {} volume {}: {}", record.wanted.imports ? "import" : "create",
                                   quote(record.wanted.name), why.message),
                       why.hint));
}

void on_removed(volume& state, const result<deletion>& outcome, timestamp now) {
  auto& record = state.record;
  auto& progress = state.progress;
  if (outcome == deletion::complete && progress.call.began_at >= record.doubt_until)
    return finish_deletion(state, {});
  progress.call.failed(now, outcome ? 50ms : 250ms, outcome ? 5s : 30s);
  if (!outcome && outcome.error().code == ec::conflict && record.backing) {
    record.forget_at.reset();
    enter(state, volume_phase::created);
    return answer_deleters(state, fail(outcome.error()));
  }
  progress.errors = outcome ? 0 : progress.errors + 1;
  progress.trouble = outcome ? "" : outcome.error().message;
  if (outcome == deletion::complete) {
    progress.call.not_before = *record.doubt_until;
    progress.trouble = "a create that went unanswered may still take effect";
  }
}

volume_agenda advance(volume& state, timestamp now) {
  agenda owed{now};
  volume_agenda next;
  if (state.record.phase == volume_phase::deleting)
    advance_deletion(state, owed);
  if (state.record.phase == volume_phase::creating && owed.begin(state.progress.call))
    next.owed = volume_agenda::call::create;
  if (state.record.phase == volume_phase::deleting && owed.begin(state.progress.call))
    next.owed = volume_agenda::call::remove;
  next.answers = std::exchange(state.progress.answers, {});
  next.wake_at = owed.wake_at;
  return next;
}

void resume(volume& state, timestamp now) {
  if (!state.record.backing)
    doubt(state.record, now);
}

} // namespace aloft
