#include "provision/vsphere/machines.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "io/gather.hpp"
#include "provision/cloud/rented_machines.hpp"
#include "provision/vsphere/cloner.hpp"
#include "provision/vsphere/marks.hpp"
#include "provision/vsphere/power.hpp"

namespace aloft::vsphere {
namespace {

/// How long vCenter may take from the end of a clone to its power-on.
constexpr duration time_before_power_on = 1min;
/// After this, the power is cut.
constexpr duration time_to_shut_down = 2min;

std::string describe(const survey& seen) {
  size_t hosts = 0;
  size_t gpus = 0;
  for (const auto& cluster : seen.estate->clusters) {
    hosts += cluster.hosts.size();
    for (const auto& machine : cluster.hosts)
      gpus += machine.gpus.size();
  }
  return fmt::format("{} ({}) has {}, {} for passthrough and {}", seen.account.region, seen.product,
                     counted(hosts, "usable host"), counted(gpus, "GPU"),
                     counted(seen.estate->templates.size(), "template"));
}

class virtual_machines final : public cloud::rented_machines {
public:
  virtual_machines(std::shared_ptr<cloud::vendor> cloud, std::shared_ptr<vcenters> all, const account& which)
      : rented_machines{std::move(cloud)},
        vcenters_{std::move(all)},
        host_{which.region},
        client_{vcenters_->client_for(which)},
        cloner_{vcenters_, which, owner()} {}

  awaitable<result<std::string>> check() override {
    ALOFT_CO_LET(surveys, co_await vcenters_->survey_all(host_));
    std::vector<std::string> findings;
    for (const auto& [host, seen] : surveys) {
      ALOFT_CO_TRY(seen);
      findings.push_back(describe(*seen));
    }
    co_return fmt::format("read {}; {}", credential_file, join(findings, "; "));
  }

  awaitable<result<std::vector<account>>> regional_accounts() override {
    std::vector<account> accounts;
    if (!host_.empty())
      co_return accounts;
    ALOFT_CO_LET(surveys, co_await vcenters_->survey_all());
    // One that cannot be reached must not hide the others. Its own calls will say why.
    for (const auto& [host, seen] : surveys)
      accounts.push_back(seen ? seen->account : account{.provider = provider_name, .region = host});
    co_return accounts;
  }

  /// A create speaks for its machine until it returns. If a listing did, the cause of a failure would be
  /// lost.
  awaitable<result<std::vector<instance>>> list() override {
    ALOFT_CO_LET(all, co_await rented_machines::list());
    std::erase_if(all, [&](const instance& seen) { return cloner_.is_making(seen.name); });
    co_return all;
  }

private:
  const std::string& owner() const { return vendor().context().owner; }

  awaitable<create_outcome> launch(create_request request) override {
    create_outcome outcome;
    const auto user_data = co_await machines().user_data(request);
    if (!user_data)
      co_return create_outcome{.error = user_data.error()};
    for (const auto& node : request.node_names) {
      auto made = co_await cloner_.obtain(request, node, *user_data);
      if (!made) {
        outcome.error = std::move(made).error();
        break;
      }
      unborn_until_[made->id] = cloud::now() + time_before_power_on;
      outcome.instances.push_back(std::move(*made));
    }
    co_return outcome;
  }

  awaitable<result<std::vector<instance>>> fetch_instances() override {
    std::vector<instance> ours;
    if (host_.empty())
      co_return ours;
    std::erase_if(unborn_until_, [](const auto& entry) { return cloud::now() > entry.second; });
    ALOFT_CO_LET(roll, co_await client_.retrieve("list the machines", roll_query()));
    ALOFT_CO_LET(candidates, candidates_in(std::move(roll), owner()));
    if (candidates.empty())
      co_return ours;
    ALOFT_CO_LET(details, co_await client_.retrieve("read the machines", detail_query(candidates)));
    const managed_object untold;
    std::map<std::string, ec> spared;
    for (const auto& candidate : candidates) {
      const auto told = std::ranges::find(details, candidate.self, &managed_object::self);
      ALOFT_CO_LET(seen, instance_of(candidate, told == details.end() ? untold : *told, owner()));
      if (!seen || seen->reason == being_cloned)
        spared[candidate.self.id] = seen ? ec::unavailable : ec::not_found;
      if (seen)
        ours.push_back(in_view_of_its_past(std::move(*seen)));
    }
    spared_ = std::move(spared);
    co_return ours;
  }

  /// A clone is off until vCenter powers it on, and must not be taken for one that was stopped.
  instance in_view_of_its_past(instance seen) {
    if (seen.reason == being_cloned)
      unborn_until_[seen.id] = cloud::now() + time_before_power_on;
    else if (seen.state == instance_state::running)
      unborn_until_.erase(seen.id);
    else if (seen.state == instance_state::stopped && unborn_until_.contains(seen.id))
      seen.state = instance_state::starting;
    if (seen.state == instance_state::stopped)
      shutting_down_since_.erase(seen.id);
    return seen;
  }

  awaitable<result<void>> delete_instances(std::vector<std::string> ids) override {
    std::vector<awaitable<result<void>>> calls;
    for (const auto& id : ids) {
      unborn_until_.erase(id);
      shutting_down_since_.erase(id);
      calls.push_back(destroy_if_ours(id));
    }
    for (const auto& ended : co_await io::gather(vendor().context().loop, std::move(calls)))
      ALOFT_CO_TRY(ended);
    co_return result<void>{};
  }

  /// Until its clone has ended, a copy that somebody makes can be listed as one of ours.
  awaitable<result<void>> destroy_if_ours(std::string id) {
    if (const auto spared = spared_.find(id); spared != spared_.end())
      co_return fail(spared->second, spared->second == ec::not_found ? id + " is somebody's copy of a node"
                                                                     : id + " is still being cloned");
    co_return co_await destroy(client_, std::move(id));
  }

  awaitable<result<void>> stop_instance(std::string id) override {
    unborn_until_.erase(id);
    const auto [asked, is_first] = shutting_down_since_.try_emplace(id, cloud::now());
    if (cloud::now() > asked->second + time_to_shut_down)
      co_return co_await power_off(client_, id);
    // The tools end before the guest has written all to its disks, so only the first refusal counts.
    if (!is_first)
      co_return result<void>{};
    const auto heard = co_await shut_down(client_, id);
    if (heard)
      co_return heard;
    shutting_down_since_.erase(id);
    if (heard.error().code != ec::conflict)
      co_return heard;
    co_return co_await power_off(client_, id);
  }

  awaitable<result<void>> start_instance(std::string id) override { return power_on(client_, std::move(id)); }

  std::shared_ptr<vcenters> vcenters_;
  std::string host_;
  client client_;
  cloner cloner_;
  /// All by id.
  std::map<std::string, cloud::instant> unborn_until_;
  std::map<std::string, cloud::instant> shutting_down_since_;
  /// Those of the last listing that are not known to be ours, and what a deletion of each yields.
  std::map<std::string, ec> spared_;
};

} // namespace

std::unique_ptr<provider> open_machines(std::shared_ptr<cloud::vendor> vendor, std::shared_ptr<vcenters> all,
                                        const account& which) {
  return std::make_unique<virtual_machines>(std::move(vendor), std::move(all), which);
}

} // namespace aloft::vsphere
