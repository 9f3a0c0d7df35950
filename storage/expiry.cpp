#include "storage/expiry.hpp"

#include "core/api/events.hpp"
#include "core/base/text.hpp"
#include "core/cluster/history.hpp"
#include "core/cluster/record.hpp"
#include "storage/event_log.hpp"
#include "storage/reading.hpp"

namespace aloft::storage {
namespace {

constexpr size_t most_in_one_write = 10'000;

enum class verdict { keep, drop, stop };

/// `judge` may add further changes to the batch.
using key_judge = std::function<verdict(std::string_view key, std::string_view value, batch& changes)>;

result<void> sweep(database& db, const std::string& prefix, const key_judge& judge) {
  for (bool is_full = true; is_full;) {
    batch changes;
    ALOFT_TRY(db.scan(prefix, order::ascending, [&](std::string_view key, std::string_view value) {
      const auto said = judge(key, value, changes);
      if (said == verdict::drop)
        changes.push_back({prefix + std::string{key}, std::nullopt});
      return said != verdict::stop && changes.size() < most_in_one_write;
    }));
    is_full = changes.size() >= most_in_one_write;
    if (!changes.empty())
      ALOFT_TRY(db.write(changes));
  }
  return {};
}

bool is_managed_job_over(const database& db, std::string_view number) {
  const auto mark =
      db.get(fmt::format("managed_open/{:012}", parse_number<std::int64_t>(number).value_or(0)));
  return mark && !*mark;
}

result<void> drop_all(const database& db, const std::string& prefix, batch& changes) {
  return db.scan(prefix, order::ascending, [&](std::string_view key, std::string_view) {
    changes.push_back({prefix + std::string{key}, std::nullopt});
    return true;
  });
}

result<batch> all_beside(const database& db, const cluster_record& past) {
  batch changes;
  for (const auto* table : {"job", "journal"})
    ALOFT_TRY(drop_all(db, fmt::format("{}/{}/", table, past.id.text), changes));
  const auto by_name = fmt::format("past_name/{}/{}", past.name, past.owner.uid);
  ALOFT_LET(latest, db.get(by_name));
  if (latest == past.id.text)
    changes.push_back({by_name, std::nullopt});
  return changes;
}

} // namespace

result<void> expire_requests(database& db, timestamp cutoff) {
  const auto oldest = to_rfc3339(cutoff);
  // A managed job that is not over would take a missing request for one that it has yet to make.
  ALOFT_TRY(sweep(db, "request/job.", [&](std::string_view key, std::string_view value, batch&) {
    const auto request = from_json<request_record>(value);
    return request && request->view.ended_at.value_or(cutoff) < cutoff &&
                   is_managed_job_over(db, key.substr(0, key.find('.')))
               ? verdict::drop
               : verdict::keep;
  }));
  return sweep(db, "request_order/", [&](std::string_view key, std::string_view, batch& changes) {
    if (key >= oldest)
      return verdict::stop;
    const auto own_key = fmt::format("request/{}", key.substr(key.find('/') + 1));
    const auto request = read<request_record>(db, own_key).value_or(std::nullopt);
    if (!request || request->view.ended_at.value_or(cutoff) >= cutoff)
      return verdict::keep;
    changes.push_back({own_key, std::nullopt});
    return verdict::drop;
  });
}

result<void> expire_events(database& db, timestamp cutoff) {
  ALOFT_LET(last, event_log{db}.last_position());
  return sweep(db, "event/", [&](std::string_view, std::string_view value, batch&) {
    const auto event = from_json<api::event>(value);
    return event && event->at < cutoff && event->position < last ? verdict::drop : verdict::stop;
  });
}

result<void> expire_audit(database& db, timestamp cutoff) {
  const auto oldest = to_rfc3339(cutoff);
  return sweep(db, "audit/", [&](std::string_view key, std::string_view, batch&) {
    return key < oldest ? verdict::drop : verdict::stop;
  });
}

result<void> expire_journals(database& db, timestamp cutoff) {
  std::string cluster;
  bool has_expired = false;
  return sweep(db, "journal/", [&](std::string_view key, std::string_view, batch&) {
    if (const auto id = key.substr(0, key.find('/')); id != cluster) {
      cluster = id;
      const auto past = read<cluster_record>(db, "past/" + cluster).value_or(std::nullopt);
      has_expired = past && past->since < cutoff;
    }
    return has_expired ? verdict::drop : verdict::keep;
  });
}

result<void> expire_history(database& db, timestamp cutoff,
                            const std::function<result<void>(const cluster_id&)>& forget_files) {
  result<batch> beside;
  ALOFT_TRY(sweep(db, "past/", [&](std::string_view, std::string_view value, batch& changes) {
    const auto past = from_json<cluster_record>(value);
    if (!past || past->since >= cutoff ||
        (past->manager.starts_with("job ") && !is_managed_job_over(db, past->manager.substr(4))))
      return verdict::keep;
    const auto forgotten = forget_files(past->id);
    beside = forgotten ? all_beside(db, *past) : fail(forgotten.error());
    if (!beside)
      return verdict::stop;
    std::ranges::move(*beside, std::back_inserter(changes));
    return verdict::drop;
  }));
  ALOFT_TRY(beside);
  // Budgets read this month and the last.
  return sweep(
      db, "spent/",
      [oldest = month_of(start_of_last_month(cutoff))](std::string_view key, std::string_view, batch&) {
        return key < oldest ? verdict::drop : verdict::stop;
      });
}

} // namespace aloft::storage
