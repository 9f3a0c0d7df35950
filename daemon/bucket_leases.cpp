#include "daemon/bucket_leases.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "actors/log.hpp"
#include "core/base/add_once.hpp"
#include "daemon/services.hpp"
#include "link/bucket_supply.hpp"
#include "os/system.hpp"

namespace aloft::daemon {
namespace {

/// The loop's timers stand still while a laptop sleeps, and the stores' clocks do not.
constexpr duration longest_nap = 15s;
constexpr size_t renewals_at_once = 16;

protocol::supply::access access_of(const std::string& key, const buckets::grant& given) {
  protocol::supply::access made{key};
  for (const auto& [name, contents] : given.files)
    made.files.push_back({name, contents});
  if (given.expires_at)
    made.seconds_left = std::max<std::int64_t>((*given.expires_at - os::now()) / 1s, 0);
  return made;
}

/// It blocks.
std::vector<std::pair<node_ref, cluster_id>> nodes_with_mounts(const storage::records& records) {
  std::vector<std::pair<node_ref, cluster_id>> found;
  for (const auto& id : records.live_clusters().value_or(std::vector<cluster_id>{}))
    if (const auto record = records.find_cluster(id).value_or(std::nullopt);
        record && !record->buckets.empty())
      for (const auto& node : record->nodes)
        found.emplace_back(node.ref(), id);
  return found;
}

} // namespace

awaitable<result<step_end>> bucket_leases::run(node_ref node, step work, std::function<void()> on_started) {
  ALOFT_CO_TRY(co_await daemon_.links.renew(node));
  const auto call = ++last_call_;
  leases_[node].cluster = work.id.cluster;
  leases_[node].calls[call] = work.buckets;
  const auto due = co_await supply(node, link::name_on_node(work.id), work.buckets);
  note(node, due);
  // A step that runs already is followed all the same.
  if (!due)
    work.obstacle = due.error();
  const auto end = co_await daemon_.links.run(node, std::move(work), std::move(on_started));
  leases_[node].calls.erase(call);
  changed_.notify_all();
  co_return end;
}

awaitable<result<timestamp>> bucket_leases::supply(node_ref node, std::string step,
                                                   std::vector<bucket_use> uses) {
  protocol::supply::order order{step};
  result<timestamp> due = timestamp::max();
  for (const auto& use : uses) {
    const auto given = co_await desk_.grant_for(use);
    if (!given) {
      // The other buckets are still renewed.
      due = fail(given.error());
      order.step.clear();
      continue;
    }
    order.buckets.push_back(link::on_wire(use));
    order.accesses.push_back(access_of(order.buckets.back().key, *given));
    if (due && given->expires_at)
      due = std::min(*due, given->renew_at);
  }
  if (order.accesses.empty())
    co_return due;
  auto& host = daemon_.providers.of(node.account);
  const auto configured = co_await desk_.configured_rclone();
  if (!host.layout(node).agent.empty())
    order.nearby_rclone =
        co_await daemon_.loop.offload([&] { return buckets::find_rclone(configured).value_or(""); });
  ALOFT_CO_TRY(co_await link::supply_buckets(
      daemon_.loop, host, node, std::move(order),
      [configured](const std::string& machine) { return buckets::find_rclone(configured, machine); }));
  co_return due;
}

void bucket_leases::note(const node_ref& node, const result<timestamp>& due) {
  auto& held = leases_[node];
  held.failures = due ? 0 : held.failures + 1;
  held.renew_at = std::min(held.renew_at, due ? *due : os::now() + backoff(held.failures, 1s, 1min));
  changed_.notify_all();
}

awaitable<result<timestamp>> bucket_leases::renew(node_ref node) {
  const auto id = leases_[node].cluster;
  ALOFT_CO_LET(record,
               co_await daemon_.loop.offload([&] { return daemon_.state.records().find_cluster(id); }));
  if (!record)
    co_return timestamp::max();
  const auto turn =
      co_await renewals_.try_emplace(record->owner.uid, renewals_at_once).first->second.acquire();
  // One that is started again gets a step, and so a new lease.
  const auto known = std::ranges::find(record->nodes, node.name, &node_record::name);
  if (known == record->nodes.end() || known->phase != node_phase::ready ||
      record->phase == cluster_phase::gone)
    co_return timestamp::max();
  auto uses = record->buckets;
  for (const auto& [call, more] : leases_[node].calls)
    for (const auto& use : more)
      add_once(uses, use);
  if (uses.empty())
    co_return timestamp::max();
  ALOFT_CO_TRY(co_await daemon_.links.renew(known->ref()));
  co_return concealed(co_await supply(known->ref(), "", std::move(uses)), record->secrets_in_paths);
}

awaitable<void> bucket_leases::renew_and_note(node_ref node) {
  const auto due = co_await renew(node);
  if (!due && leases_[node].failures % 10 == 0)
    actors::log(
        actors::severity::warning, "", "",
        fmt::format("cannot renew the access of {} to its buckets: {}", node.name, due.error().message));
  leases_[node].is_renewing = false;
  note(node, due);
}

awaitable<void> bucket_leases::keep_renewing() {
  while (daemon_.held)
    co_await io::sleep_for(1s);
  const auto found =
      co_await daemon_.loop.offload([this] { return nodes_with_mounts(daemon_.state.records()); });
  for (const auto& [node, cluster] : found) {
    leases_[node].cluster = cluster;
    note(node, os::now());
  }
  while (true) {
    std::erase_if(leases_, [](const auto& one) {
      return one.second.calls.empty() && !one.second.is_renewing && one.second.renew_at == timestamp::max();
    });
    const auto now = os::now();
    auto next = now + longest_nap;
    std::vector<node_ref> due;
    for (auto& [node, held] : leases_) {
      if (held.is_renewing)
        continue;
      if (held.renew_at <= now) {
        held.is_renewing = true;
        held.renew_at = timestamp::max();
        due.push_back(node);
      }
      next = std::min(next, held.renew_at);
    }
    for (auto& node : due)
      daemon_.loop.spawn(renew_and_note(std::move(node)));
    co_await changed_.wait(leases_.empty() ? std::nullopt : std::optional{next - now});
  }
}

} // namespace aloft::daemon
