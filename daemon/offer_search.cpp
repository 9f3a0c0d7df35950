#include "daemon/offer_search.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/add_once.hpp"
#include "core/base/text.hpp"
#include "core/catalog/devices.hpp"
#include "core/cluster/autostop.hpp"
#include "core/cluster/views.hpp"
#include "daemon/planner.hpp"
#include "io/gather.hpp"
#include "provision/buckets/task_buckets.hpp"
#include "provision/inventory.hpp"
#include "provision/registry.hpp"

namespace aloft::daemon {
namespace {

failure lacks_volumes(std::string_view name) {
  return {ec::unsupported, fmt::format("{} has no volumes", name),
          "remove the task's volumes, or choose another provider"};
}

class offer_search {
public:
  offer_search(services& daemon, const search_request& request)
      : daemon_{daemon}, request_{request}, work_{request.loaded.task}, mounts_{request.mounts} {}

  awaitable<result<ranking>> run() {
    for (size_t alternative = 0; alternative < work_.alternatives.size(); ++alternative)
      co_await search(alternative);
    if (request_.depth.counts_free)
      co_await look_for_room();
    auto ranked = co_await rank();
    refusals_.insert(refusals_.begin(), ranked.refusals.begin(), ranked.refusals.end());
    const bool is_for_launch = request_.depth.catalogs == catalog_scope::none;
    if (ranked.plan.candidates.empty() || (is_for_launch && ranked.offers.empty()))
      co_return fail(why_none());
    for (const auto& refusal : refusals_)
      notices_.push_back("passed over: " + refusal.message);
    note_unlaunchable(ranked.plan.catalogs);
    if (request_.goal == objective::time && work_.ordered)
      notices_.emplace_back("the alternatives are ordered, so their position counts before their time");
    else if (request_.goal == objective::time &&
             std::ranges::none_of(work_.alternatives,
                                  [](const resources& one) { return one.estimated_runtime.has_value(); }))
      notices_.emplace_back("no alternative has an estimated_runtime, so all are taken to run equally long");
    ranked.plan.notices.insert(ranked.plan.notices.end(), notices_.begin(), notices_.end());
    co_return ranked;
  }

private:
  awaitable<void> search(size_t alternative) {
    const auto& wanted = work_.alternatives[alternative];
    if (const auto possible = mounts_.check(wanted.place); !possible) {
      add_once(refusals_, possible.error());
      co_return;
    }
    const auto pinned = pinned_to();
    const auto& named = pinned ? pinned->provider : wanted.place.cloud;
    bool was_asked = choose_markets(named);
    for (const auto& kind : daemon_.providers.kinds()) {
      if (named.empty() ? kind->runs_as_daemon() : kind->name() != named)
        continue;
      was_asked = true;
      auto outcome = co_await ask(*kind, alternative, wanted);
      if (!outcome && outcome.error().code == ec::unsupported && wanted.accelerators &&
          wanted.accelerators->name.empty())
        outcome = co_await ask_by_model(*kind, alternative, std::move(outcome).error());
      if (outcome)
        continue;
      auto& why = outcome.error();
      if (is_priced(kind->name()) && why.code != ec::unsupported && why.code != ec::invalid)
        obstacles_.try_emplace(std::string{kind->name()}, std::move(why));
      else if (named.empty() && why.code == ec::not_found && markets::find(kind->name()) != nullptr)
        add_once(clouds_not_set_up_, std::string{kind->name()});
      else
        add_once(named.empty() && why.code == ec::not_found ? not_set_up_ : refusals_, std::move(why));
    }
    if (!was_asked)
      add_once(refusals_, no_such_provider(daemon_, named));
  }

  bool is_priced(std::string_view cloud) const {
    return std::ranges::find(priced_, cloud, &market::name) != priced_.end();
  }

  /// Whoever prices all clouds expects to have no account with most of them.
  bool is_one_of_many(const failure& obstacle) const {
    return obstacle.code == ec::not_found && request_.depth.catalogs == catalog_scope::all;
  }

  /// Of the clouds that were priced because a dry run asked for them.
  void note_unlaunchable(const std::vector<api::catalog_origin>& read) {
    std::vector<std::string> lacking;
    std::vector<std::string> without_account;
    for (const auto& origin : read) {
      const auto& name = origin.cloud;
      const auto obstacle = obstacles_.find(name);
      if (obstacle == obstacles_.end()) {
        if (!has_provider(name))
          lacking.push_back(name);
      } else if (is_one_of_many(obstacle->second)) {
        without_account.push_back(name);
      } else {
        notices_.push_back(
            fmt::format("{} is priced, but cannot be used: {}", name, obstacle->second.message));
      }
    }
    if (!without_account.empty())
      notices_.push_back(
          fmt::format("priced, but not set up: {}; `aloftctl check` says how", join(without_account, ", ")));
    if (!lacking.empty())
      notices_.push_back("this version of aloft prices but cannot launch on " + join(lacking, ", "));
  }

  /// Notes whose catalogs an alternative needs, and returns whether it names one of these.
  bool choose_markets(const std::string& named) {
    const auto& settings = request_.loaded.config;
    if (named.empty() && request_.depth.catalogs == catalog_scope::all && mounts_.uses.empty())
      for (const auto& cloud : markets::all())
        if (check_allowed(cloud.name, settings))
          add_once(priced_, &cloud);
    const auto* cloud = request_.depth.catalogs == catalog_scope::none ? nullptr : markets::find(named);
    if (cloud == nullptr)
      return false;
    if (auto allowed = check_allowed(named, settings); !allowed)
      add_once(refusals_, std::move(allowed).error());
    else if (mounts_.uses.empty())
      add_once(priced_, cloud);
    else if (!has_provider(named))
      add_once(refusals_, lacks_volumes(named));
    return true;
  }

  bool has_provider(std::string_view cloud) const {
    return std::ranges::count(daemon_.providers.kinds(), cloud, &provider_kind::name) > 0;
  }

  /// Leaves a cloud only those places of its catalog that the task's volumes allow.
  void confine_to_volumes(offer_list& listed) const {
    if (!mounts_.named.empty())
      listed.serves = [mounts = mounts_, serves = std::move(listed.serves)](const std::string& region,
                                                                            const std::string& zone) {
        return mounts.check({"", region, zone}) && (!serves || serves(region, zone));
      };
  }

  awaitable<result<void>> ask(provider_kind& kind, size_t alternative, const resources& wanted) {
    const auto& settings = request_.loaded.config;
    ALOFT_CO_TRY(check_allowed(kind, settings, request_.by));
    if (!mounts_.uses.empty() && !kind.has_volumes())
      co_return fail(lacks_volumes(kind.name()));
    const bool has_shared_volume = std::ranges::any_of(
        mounts_.uses, [](const volume_use& use) { return use.access == volume_access::read_write_many; });
    ALOFT_CO_LET(listed, co_await kind.offers({wanted, work_.num_nodes, settings, pinned_to(),
                                               has_shared_volume, request_.cluster_name, mount_points_}));
    for (auto& notice : listed.notices)
      add_once(notices_, std::move(notice));
    const auto stamp = [name = std::string{kind.display_name()}, as_daemon = kind.runs_as_daemon(),
                        ports = wanted.ports](offer one) {
      one.provider_display_name = name;
      one.runs_as_daemon = as_daemon;
      one.ports = ports;
      return one;
    };
    ALOFT_CO_TRY(check_terms(listed, wanted, kind.name()));
    if (listed.complete) {
      confine_to_volumes(listed);
      if (!listed.quotations.empty())
        std::ranges::move(listed.quotations, std::back_inserter(quoted_[markets::find(kind.name())]));
      outlets_.push_back({std::string{kind.name()}, alternative,
                          [stamp, complete = std::move(listed.complete)](offer machine) {
                            machine.boot_patience = 10min;
                            return stamp(complete(std::move(machine)));
                          },
                          std::move(listed.serves), std::move(listed.reserved)});
      co_return result<void>{};
    }
    std::erase_if(listed.offers, [&](const offer& one) {
      return !mounts_.allows(one) ||
             one.price_usd_per_hour > wanted.max_hourly_cost.value_or(one.price_usd_per_hour);
    });
    if (listed.offers.empty())
      co_return fail(ec::no_capacity, fmt::format("{} offers nothing that fits", kind.name()));
    for (auto& one : listed.offers)
      proposals_.push_back({stamp(std::move(one)), alternative});
    co_return result<void>{};
  }

  /// A provider that knows accelerators only by name is asked for each of its models that has the memory.
  awaitable<result<void>> ask_by_model(provider_kind& kind, size_t alternative, failure why_not) {
    auto wanted = work_.alternatives[alternative];
    const auto asked = wanted.accelerators.value();
    const auto settings = std::make_shared<const config>(request_.loaded.config);
    ALOFT_CO_LET(accounts, co_await kind.accounts(*settings));
    std::vector<awaitable<result<api::gpu_report>>> surveys;
    for (const auto& where : accounts)
      if (auto* inventory = daemon_.providers.of(where).survey())
        surveys.push_back(inventory->accelerators(settings));
    const auto reports = co_await io::gather(daemon_.loop, std::move(surveys));
    // The smallest first, which leaves the larger to those who need them.
    std::set<std::pair<double, std::string>> models;
    for (const auto& report : reports)
      for (const auto& node : report.value_or(api::gpu_report{}).nodes)
        if (const auto device = describe_device(node.accelerator.value_or(""), "", 1);
            is_model(device, asked))
          models.emplace(device.memory_gib, *node.accelerator);
    result<void> outcome = fail(std::move(why_not));
    for (const auto& [memory_gib, model] : models) {
      wanted.accelerators = {model, asked.count};
      if (auto answer = co_await ask(kind, alternative, wanted); !outcome)
        outcome = std::move(answer);
    }
    co_return outcome;
  }

  /// What is the same for all of a provider's offers.
  result<void> check_terms(const offer_list& listed, const resources& wanted,
                           std::string_view provider) const {
    if (!listed.complete && listed.offers.empty())
      return {};
    auto sample =
        listed.complete ? listed.complete({.spot = wanted.use_spot.value_or(false)}) : listed.offers.front();
    sample.account.provider = provider;
    // Only a machine that is logged in to runs containers with the client's options.
    if (sample.access != raw_json{})
      ALOFT_TRY(check_privileges(request_.loaded.config, request_.by, "docker"));
    if (sample.bucket_mount_points && !mount_points_.empty()) {
      constexpr auto instead = "use mode: COPY, which downloads the bucket";
      if (sample.bucket_mount_points->empty())
        return fail(ec::unsupported, fmt::format("nodes of {} cannot mount buckets", provider), instead);
      // The task's own image would run privileged.
      if (!request_.by.is_admin)
        return fail(
            ec::forbidden,
            fmt::format("on {} a mount takes a privileged container, which only admins may have", provider),
            instead);
    }
    return wanted.autostop ? check_autostop(sample, *wanted.autostop) : result<void>{};
  }

  awaitable<void> look_for_room() {
    std::vector<awaitable<result<void>>> questions;
    for (const auto& each : proposals_)
      questions.push_back(daemon_.providers.of(each.node.account).foresee_room(each.node, work_.num_nodes));
    const auto answers = co_await io::gather(daemon_.loop, std::move(questions));
    for (size_t i = 0; i < answers.size(); ++i) {
      proposals_[i].is_full = !answers[i];
      if (!answers[i])
        add_once(notices_, fmt::format("{} has no room now: {}", printable(infra_of(proposals_[i].node)),
                                       answers[i].error().message));
    }
  }

  awaitable<ranking> rank() {
    auto needed = priced_;
    for (const auto& one : outlets_)
      add_once(needed, markets::find(one.cloud));
    placement_problem problem{work_, request_.goal, std::move(proposals_), {}, markets::all(), outlets_};
    if (needed.empty())
      co_return optimize(std::move(problem));
    std::erase_if(needed, [&](const market* cloud) { return quoted_.contains(cloud); });
    auto found = co_await daemon_.catalogs.get(needed, request_.loaded.config.catalog);
    problem.price_lists = std::move(found.lists);
    for (const auto& [cloud, quotations] : quoted_)
      problem.price_lists.push_back({cloud, std::make_shared<const catalog>(catalog_of(quotations))});
    for (auto& list : problem.price_lists)
      list.serves_all = request_.depth.catalogs == catalog_scope::all;
    refusals_.insert(refusals_.begin(), found.failures.begin(), found.failures.end());
    notices_.insert(notices_.end(), found.notices.begin(), found.notices.end());
    auto ranked = co_await daemon_.loop.offload([&] { return optimize(std::move(problem)); });
    ranked.plan.catalogs = std::move(found.origins);
    catalog_notices_ = std::move(found.notices);
    co_return ranked;
  }

  std::optional<account> pinned_to() const {
    return mounts_.named.empty() ? std::nullopt : std::optional{mounts_.named.front().wanted.account};
  }

  failure why_none() const {
    auto reasons = refusals_;
    for (const auto& [cloud, obstacle] : obstacles_)
      if (refusals_.empty() || !is_one_of_many(obstacle))
        reasons.push_back(obstacle);
    const bool is_nothing_set_up = reasons.empty();
    reasons.insert(reasons.end(), not_set_up_.begin(), not_set_up_.end());
    if (!clouds_not_set_up_.empty())
      reasons.push_back({ec::not_found, "these clouds are not set up: " + join(clouds_not_set_up_, ", ")});
    auto why = reasons.at(0);
    for (size_t i = 1; i < reasons.size(); ++i)
      why.message += "; " + reasons[i].message;
    // A row that was left out may be the very one.
    for (const auto& notice : catalog_notices_)
      why.message += "; " + notice;
    why.message = "nowhere to run the task: " + why.message;
    // Nothing has been called, so nothing will be different on a retry.
    if (why.code != ec::forbidden && why.code != ec::invalid)
      why.code = ec::unsupported;
    if (is_nothing_set_up && (reasons.size() > 1 || !clouds_not_set_up_.empty()))
      why.hint =
          "`aloftctl check` says how to set each up, and `launch --dryrun --all-clouds` what they cost";
    if (request_.by.has_daemon_rights && mounts_.uses.empty() && priced_.empty() &&
        work_.alternatives.at(0).place.cloud.empty())
      why.hint += fmt::format("{}`--infra local` runs it on this machine", why.hint.empty() ? "" : "; ");
    return why;
  }

  services& daemon_;
  const search_request& request_;
  const task& work_;
  const volume_plan& mounts_;
  std::vector<std::string> mount_points_ = buckets::mount_points_of(work_);
  std::vector<proposal> proposals_;
  std::vector<outlet> outlets_;
  std::vector<std::string> catalog_notices_;
  std::map<const market*, std::vector<quotation>> quoted_;
  /// The clouds that a dry run prices whether or not they can be used, and what keeps some from being used.
  std::vector<const market*> priced_;
  std::map<std::string, failure> obstacles_;
  /// Of providers that the task does not name. They are told only if nothing else is left.
  std::vector<failure> not_set_up_;
  std::vector<std::string> clouds_not_set_up_;
  std::vector<failure> refusals_;
  std::vector<std::string> notices_;
};

} // namespace

awaitable<result<ranking>> search_offers(services& daemon, search_request request) {
  offer_search search{daemon, request};
  co_return co_await search.run();
}

} // namespace aloft::daemon
