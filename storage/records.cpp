#include "storage/records.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/history.hpp"
#include "storage/reading.hpp"
#include "storage/sealed_paths.hpp"

namespace aloft::storage {
namespace {

/// A launch that retries for days overwrites its oldest lines.
constexpr std::int64_t journal_lines_kept = 1000;

/// Keys sort as text, so numbers have a fixed width. Unlisted jobs sort before the others.
std::string job_key(std::string_view table, const cluster_id& cluster, job_id id) {
  return fmt::format("{}/{}/{:012}", table, cluster.text, id);
}

void stage_cluster(const cluster_record& record, const cipher& key, batch& changes) {
  const auto& id = record.id.text;
  if (record.phase != cluster_phase::gone) {
    changes.push_back({"cluster/" + id, encode_cluster(record, key)});
    return;
  }
  changes.push_back({"cluster/" + id, std::nullopt});
  changes.push_back({"login/" + id, std::nullopt});
  changes.push_back({"past/" + id, encode_cluster(record, key)});
  changes.push_back({fmt::format("past_name/{}/{}", record.name, record.owner.uid), id});
  if (const auto& days = record.meter.usd_by_day; !days.empty())
    changes.push_back(
        {fmt::format("spent/{}/{}", month_of(record.since), id), to_json(past_spending{record.owner, days})});
}

void stage_request(const request_record& request, bool is_new, batch& changes) {
  const auto& view = request.view;
  changes.push_back({"request/" + view.id.text, to_json(request)});
  if (is_new && !is_internal(view.id))
    changes.push_back({fmt::format("request_order/{}/{}", to_rfc3339(view.created_at), view.id.text),
                       std::to_string(request.uid)});
  if (is_new != is_over(view.state))
    changes.push_back({fmt::format("open/{}/{}", view.cluster_id.text, view.id.text),
                       is_new ? std::optional<std::string>{""} : std::nullopt});
}

} // namespace

void records::stage_job(const cluster_id& id, const job& current, bool is_new, batch& changes) const {
  changes.push_back({job_key("job", id, current.record.id), to_json(current.record)});
  if (is_new != is_over(current.record.state))
    changes.push_back({job_key("work", id, current.record.id),
                       is_new ? std::optional{secrets_.seal(to_json(*current.work))} : std::nullopt});
}

void records::stage(const cluster& current, cluster& stored, batch& changes) const {
  if (current.login && current.login != stored.login) {
    changes.push_back({"login/" + current.record.id.text, secrets_.seal(to_json(*current.login))});
    stored.login = current.login;
  }
  const auto& id = current.record.id;
  if (current.offers != stored.offers) {
    changes.push_back({"offers/" + id.text, current.offers ? std::optional{encode_offers(
                                                                 *current.offers, current.record, secrets_)}
                                                           : std::nullopt});
    stored.offers = current.offers;
  }
  for (const auto& line : current.journal)
    if (line.number > stored.record.journal_lines)
      changes.push_back(
          {fmt::format("journal/{}/{}", id.text, line.number % journal_lines_kept), to_json(line)});
  if (current.record != stored.record) {
    stage_cluster(current.record, secrets_, changes);
    stored.record = current.record;
  }
  for (const auto& [number, job] : current.jobs) {
    const auto [before, is_new] = stored.jobs.try_emplace(number, job);
    if (is_new || before->second.record != job.record) {
      stage_job(id, job, is_new, changes);
      before->second.record = job.record;
    }
  }
  for (const auto& [name, request] : current.requests) {
    const auto [before, is_new] = stored.requests.try_emplace(name, request);
    if (is_new || before->second != request) {
      stage_request(request, is_new, changes);
      before->second = request;
    }
  }
}

result<void> records::load_jobs(cluster& state) const {
  const auto& id = state.record.id;
  ALOFT_LET(unfinished, read_all(db_, fmt::format("work/{}/", id.text)));
  for (const auto& [number, sealed] : unfinished) {
    ALOFT_LET(record, read<job_record>(db_, fmt::format("job/{}/{}", id.text, number)));
    if (!record)
      return fail(ec::failed,
                  fmt::format("job {} of cluster {} has work but no record", number, state.record.name));
    // With the key lost, the job has no work, and `resume` deals with it.
    auto& loaded = state.jobs[record->id] = {*record};
    if (const auto plain = secrets_.unseal(sealed)) {
      ALOFT_LET(work, decode<job_work>(job_key("work", id, record->id), *plain));
      loaded.work = std::make_shared<const job_work>(std::move(work));
    }
  }
  return {};
}

result<std::optional<cluster_record>> records::live_record(const cluster_id& id) const {
  ALOFT_LET(record, read<cluster_record>(db_, "cluster/" + id.text));
  if (record)
    unseal_paths(*record, secrets_);
  return std::move(record);
}

result<std::optional<cluster>> records::load_cluster(const cluster_id& id) const {
  ALOFT_LET(record, live_record(id));
  if (!record)
    return std::nullopt;
  cluster state{std::move(*record)};
  // One that the migration could not read has no offer.
  if (state.record.offer.account.provider.empty())
    return fail(ec::failed, fmt::format("the stored record cluster/{} is damaged: it has no offer", id.text));
  ALOFT_TRY(load_jobs(state));
  ALOFT_LET(offers, read<std::vector<offer>>(db_, "offers/" + id.text));
  if (offers) {
    unseal_paths(*offers, state.record, secrets_);
    state.offers = std::make_shared<const std::vector<offer>>(std::move(*offers));
  }
  ALOFT_LET(sealed, db_.get("login/" + id.text));
  // With the key lost, so is the login, until a launch brings it again.
  if (const auto plain = secrets_.unseal(sealed.value_or(""))) {
    ALOFT_LET(login, decode<registry_login>("login/" + id.text, *plain));
    state.login = std::move(login);
  }
  ALOFT_LET(open, read_all(db_, fmt::format("open/{}/", id.text)));
  for (const auto& [name, nothing] : open) {
    ALOFT_LET(request, find_request({name}));
    if (request)
      state.requests.emplace(request_id{name}, std::move(*request));
  }
  return state;
}

result<std::vector<cluster_id>> records::live_clusters() const {
  std::vector<cluster_id> ids;
  ALOFT_TRY(db_.scan("cluster/", order::ascending, [&](std::string_view id, std::string_view) {
    ids.push_back({std::string{id}});
    return true;
  }));
  return ids;
}

result<std::vector<std::pair<cluster_id, result<cluster_record>>>> records::live_records() const {
  std::vector<std::pair<cluster_id, result<cluster_record>>> found;
  ALOFT_TRY(db_.scan("cluster/", order::ascending, [&](std::string_view id, std::string_view value) {
    auto record = decode<cluster_record>(fmt::format("cluster/{}", id), value);
    if (record)
      unseal_paths(*record, secrets_);
    found.emplace_back(cluster_id{std::string{id}}, std::move(record));
    return true;
  }));
  return found;
}

result<std::optional<cluster_record>> records::past_cluster(const cluster_id& id) const {
  return read<cluster_record>(db_, "past/" + id.text);
}

result<std::optional<cluster_record>> records::past_cluster_named(const std::string& name,
                                                                  const caller& by) const {
  ALOFT_LET(by_owner, read_all(db_, fmt::format("past_name/{}/", name)));
  std::optional<cluster_record> latest;
  for (const auto& [owner, id] : by_owner) {
    ALOFT_LET(record, past_cluster({id}));
    if (record && by.may_see(record->owner) && (!latest || record->since > latest->since))
      latest = std::move(record);
  }
  return latest;
}

result<std::optional<cluster_record>> records::find_cluster(const cluster_id& id) const {
  // In this order, since it may move from the one to the other meanwhile.
  ALOFT_LET(live, live_record(id));
  return live ? std::move(live) : past_cluster(id);
}

result<void> records::each_cluster(const std::function<void(const cluster_record&)>& visit) const {
  std::set<cluster_id> live;
  for (const auto* prefix : {"cluster/", "past/"})
    ALOFT_TRY(db_.scan(prefix, order::ascending, [&](std::string_view, std::string_view value) {
      const auto record = from_json<cluster_record>(value);
      if (record && record->phase != cluster_phase::gone)
        live.insert(record->id);
      if (record && (record->phase != cluster_phase::gone || !live.contains(record->id)))
        visit(*record);
      return true;
    }));
  return {};
}

result<std::vector<past_spending>> records::recent_spending(timestamp now) const {
  std::vector<past_spending> found;
  for (const auto month : {start_of_last_month(now), now})
    ALOFT_TRY(db_.scan(fmt::format("spent/{}/", month_of(month)), order::ascending,
                       [&](std::string_view, std::string_view value) {
                         // One that is damaged must not keep the daemon from starting.
                         if (auto one = from_json<past_spending>(value))
                           found.push_back(std::move(*one));
                         return true;
                       }));
  return found;
}

result<std::vector<api::journal_line>> records::journal(const cluster_id& id) const {
  const auto prefix = fmt::format("journal/{}/", id.text);
  ALOFT_LET(stored, read_all(db_, prefix));
  std::vector<api::journal_line> lines;
  for (const auto& [slot, value] : stored) {
    ALOFT_LET(line, decode<api::journal_line>(prefix + slot, value));
    lines.push_back(std::move(line));
  }
  std::ranges::sort(lines, {}, &api::journal_line::number);
  return lines;
}

result<std::optional<job_record>> records::find_job(const cluster_id& cluster, job_id id) const {
  return read<job_record>(db_, job_key("job", cluster, id));
}

result<std::optional<job_work>> records::find_work(const cluster_id& cluster, job_id id) const {
  const auto key = job_key("work", cluster, id);
  ALOFT_LET(sealed, db_.get(key));
  if (!sealed)
    return std::nullopt;
  ALOFT_LET(plain, secrets_.unseal(*sealed));
  return decode<job_work>(key, plain);
}

result<std::vector<job_record>> records::jobs(const cluster_id& cluster, size_t limit) const {
  const auto prefix = fmt::format("job/{}/0", cluster.text);
  std::vector<job_record> found;
  result<job_record> last;
  ALOFT_TRY(db_.scan(prefix, order::descending, [&](std::string_view key, std::string_view value) {
    last = decode<job_record>(prefix + std::string{key}, value);
    if (last)
      found.push_back(std::move(*last));
    return last && found.size() < limit;
  }));
  ALOFT_TRY(last);
  return found;
}

result<std::optional<request_record>> records::find_request(const request_id& id) const {
  return read<request_record>(db_, "request/" + id.text);
}

result<std::vector<request_record>> records::requests(std::optional<std::uint32_t> uid, size_t limit) const {
  std::vector<request_id> ids;
  ALOFT_TRY(db_.scan("request_order/", order::descending, [&](std::string_view key, std::string_view owner) {
    if (ids.size() < limit && (!uid || parse_number<std::uint32_t>(owner) == uid))
      ids.push_back({std::string{key.substr(key.find('/') + 1)}});
    return ids.size() < limit;
  }));
  std::vector<request_record> found;
  for (const auto& id : ids) {
    ALOFT_LET(request, find_request(id));
    if (request)
      found.push_back(std::move(*request));
  }
  return found;
}

change records::stage(const volume_record& record) {
  return {"volume/" + record.token,
          record.phase == volume_phase::gone ? std::nullopt : std::optional{to_json(record)}};
}

result<std::vector<result<volume_record>>> records::volumes() const {
  ALOFT_LET(stored, read_all(db_, "volume/"));
  std::vector<result<volume_record>> found;
  for (const auto& [token, value] : stored)
    found.push_back(decode<volume_record>("volume/" + token, value));
  return found;
}

} // namespace aloft::storage
