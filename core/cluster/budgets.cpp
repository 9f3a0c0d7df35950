#include "core/cluster/budgets.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/cluster/history.hpp"

namespace aloft {
namespace {

/// Sums of prices are not exact.
constexpr double slack = 1e-6;
constexpr size_t most_clusters_named = 5;

struct holding {
  std::string cluster_name;
  user owner;
  budget_share share;
  /// What its meter runs at, which is less than its share while it waits for machines.
  double billed_usd_per_hour = 0;
};

/// A user's, or a workspace's.
struct tally {
  std::string name;
  std::set<const holding*> holdings;
  budget_share share;
  aloft::meter meter;

  void add(const holding& one, double sign, timestamp now) {
    meter = reading_at(std::move(meter), now);
    if (sign > 0)
      holdings.insert(&one);
    else
      holdings.erase(&one);
    // No error of rounding outlives the last cluster.
    const auto shift = [&](double& sum, double by) {
      sum = holdings.empty() ? 0 : std::max(0.0, sum + sign * by);
    };
    shift(share.usd_per_hour, one.share.usd_per_hour);
    shift(share.gpus, one.share.gpus);
    shift(meter.usd_per_hour, one.billed_usd_per_hour);
  }

  void add(const daily_usd& spent) {
    for (const auto& [day, usd] : spent)
      meter.usd_by_day[day] += usd;
  }

  double usd_this_month(timestamp now) const {
    const auto days = reading_at(meter, now).usd_by_day;
    double sum = 0;
    for (auto day = days.lower_bound(month_of(now)); day != days.end(); ++day)
      sum += day->second;
    return sum;
  }
};

struct budget {
  std::string_view kind;
  const budget_caps& caps;
  const tally& used;

  std::string source(const std::string& name) const {
    return fmt::format("the budget of {} {}", kind, quote(name));
  }
};

std::string in_usd_per_hour(double value) {
  return fmt::format("${:.2f} an hour", value);
}

std::string in_gpus(double value) {
  return fmt::format("{:g} GPU{}", value, value == 1 ? "" : "s");
}

/// `, beside 8 GPUs for train (6 GPUs), dev (2 GPUs)`.
std::string describe_use(const tally& used, const holding& asking, double budget_share::* part,
                         std::string (*in_units)(double)) {
  std::vector<const holding*> others;
  std::ranges::copy_if(used.holdings, std::back_inserter(others),
                       [&](const holding* one) { return one != &asking && one->share.*part > 0; });
  if (others.empty())
    return "";
  const auto named = std::min(others.size(), most_clusters_named);
  std::partial_sort(others.begin(), others.begin() + static_cast<std::ptrdiff_t>(named), others.end(),
                    [&](const holding* a, const holding* b) {
                      return std::tie(b->share.*part, a->cluster_name) <
                             std::tie(a->share.*part, b->cluster_name);
                    });
  std::vector<std::string> names;
  for (size_t i = 0; i < named; ++i)
    names.push_back(fmt::format("{} ({})", others[i]->cluster_name, in_units(others[i]->share.*part)));
  return fmt::format(", beside {} for {}{}", in_units(used.share.*part - asking.share.*part),
                     join(names, ", "),
                     others.size() > named ? fmt::format(" and {} more", others.size() - named) : "");
}

result<void> check(const budget& one, const std::string& name, const holding& asking, budget_share wanted,
                   timestamp now) {
  const auto total = [&](double budget_share::* part) {
    return one.used.share.*part - asking.share.*part + wanted.*part;
  };
  const auto grows = [&](double budget_share::* part) { return wanted.*part > asking.share.*part + slack; };
  const auto check_cap = [&](std::optional<double> cap, double budget_share::* part,
                             std::string (*in_units)(double)) -> result<void> {
    if (!cap || !grows(part) || total(part) <= *cap + slack)
      return {};
    return fail(ec::quota_exceeded,
                fmt::format("{} allows {}, and this needs {}{}", one.source(name), in_units(*cap),
                            in_units(wanted.*part), describe_use(one.used, asking, part, in_units)),
                "ask for less, take a cluster down, or ask an admin to raise the cap");
  };
  constexpr auto usd = &budget_share::usd_per_hour;
  ALOFT_TRY(check_cap(one.caps.gpus, &budget_share::gpus, in_gpus));
  ALOFT_TRY(check_cap(one.caps.usd_per_hour, usd, in_usd_per_hour));
  if (!one.caps.usd_per_month || !grows(usd))
    return {};
  // Launches that come together have spent nothing yet, so each must find an hour's money for all.
  const auto spent = one.used.usd_this_month(now);
  if (spent + total(usd) <= *one.caps.usd_per_month + slack)
    return {};
  return fail(
      ec::quota_exceeded,
      fmt::format("{} allows ${:.2f} a month, of which ${:.2f} is spent, and the rest would not pay "
                  "for an hour at {}{}",
                  one.source(name), *one.caps.usd_per_month, spent, in_usd_per_hour(wanted.usd_per_hour),
                  describe_use(one.used, asking, usd, in_usd_per_hour)),
      "wait for the next month, or ask an admin to raise the cap");
}

budget_usage usage_of(const budget& one, timestamp now) {
  return {one.caps, one.used.share, one.used.usd_this_month(now), reading_at(one.used.meter, now).usd_by_day};
}

} // namespace

budget_share share_of(const offer& node, int nodes) {
  return {node.price_usd_per_hour * nodes, static_cast<double>(node.accelerator_count) * nodes};
}

budget_share share_of(const cluster_record& record) {
  const auto takes_a_share = [](const node_record& node) { return node.phase < node_phase::stopped; };
  if (record.phase == cluster_phase::gone)
    return {};
  auto nodes = std::ranges::count_if(record.nodes, takes_a_share);
  if (record.phase == cluster_phase::terminating)
    nodes += std::ranges::count_if(record.retiring, [&](const node_record& node) {
      return takes_a_share(node) &&
             (record.first_up_at || node.token == token_of(record.id, record.leading_attempt));
    });
  auto share = share_of(record.offer, static_cast<int>(nodes));
  for (const auto& other : record.rivals) {
    share.gpus += other.gpus;
    for (const auto& node : other.nodes)
      share.usd_per_hour += node.price_usd_per_hour;
  }
  return share;
}

struct budget_ledger::books {
  std::mutex mutex;
  budget_rules rules;
  std::map<cluster_id, holding> holdings;
  std::map<std::uint32_t, tally> users;
  std::map<std::string, tally> workspaces;
  const tally no_use;
  const budget_caps no_caps;

  std::array<tally*, 2> tallies_of(const user& owner) {
    auto& own = users[owner.uid];
    own.name = owner.name;
    return {&own, &workspaces[owner.workspace]};
  }

  budget of_user(const user& who) const {
    return {"user", rules.users.contains(who.name) ? rules.users.at(who.name) : rules.each_user,
            users.contains(who.uid) ? users.at(who.uid) : no_use};
  }

  budget of_workspace(const std::string& name) const {
    return {"workspace", rules.workspaces.contains(name) ? rules.workspaces.at(name) : no_caps,
            workspaces.contains(name) ? workspaces.at(name) : no_use};
  }

  /// What a cluster has cost before it is first seen is entered with it.
  holding& holding_of(const cluster_record& record, timestamp now) {
    const auto [at, is_new] = holdings.try_emplace(record.id, holding{record.name, record.owner});
    if (is_new)
      for (auto* one : tallies_of(record.owner))
        one->add(reading_at(record.meter, now).usd_by_day);
    return at->second;
  }

  void change(holding& one, budget_share share, double billed_usd_per_hour, timestamp now) {
    for (auto* each : tallies_of(one.owner))
      each->add(one, -1, now);
    one.share = share;
    one.billed_usd_per_hour = billed_usd_per_hour;
    for (auto* each : tallies_of(one.owner))
      each->add(one, 1, now);
  }
};

budget_ledger::budget_ledger() : books_{std::make_unique<books>()} {}
budget_ledger::~budget_ledger() = default;

void budget_ledger::set_rules(budget_rules rules) {
  const std::scoped_lock lock{books_->mutex};
  books_->rules = std::move(rules);
}

void budget_ledger::open(const std::vector<past_spending>& past) {
  const std::scoped_lock lock{books_->mutex};
  books_->users.clear();
  books_->workspaces.clear();
  books_->holdings.clear();
  for (const auto& [owner, usd_by_day] : past)
    for (auto* one : books_->tallies_of(owner))
      one->add(usd_by_day);
}

result<void> budget_ledger::claim(const cluster_record& record, budget_share wanted, timestamp now) {
  const std::scoped_lock lock{books_->mutex};
  auto& held = books_->holding_of(record, now);
  const auto& owner = record.owner;
  ALOFT_TRY(check(books_->of_user(owner), owner.name, held, wanted, now));
  ALOFT_TRY(check(books_->of_workspace(owner.workspace), owner.workspace, held, wanted, now));
  if (wanted.usd_per_hour > held.share.usd_per_hour || wanted.gpus > held.share.gpus)
    books_->change(
        held,
        {std::max(wanted.usd_per_hour, held.share.usd_per_hour), std::max(wanted.gpus, held.share.gpus)},
        held.billed_usd_per_hour, now);
  return {};
}

result<void> budget_ledger::check_room(const user& owner, budget_share wanted) const {
  const std::scoped_lock lock{books_->mutex};
  const auto check_alone = [&](const budget& one, const std::string& name) {
    const budget_caps caps{one.caps.usd_per_hour, one.caps.gpus};
    return check({one.kind, caps, books_->no_use}, name, {}, wanted, {});
  };
  ALOFT_TRY(check_alone(books_->of_user(owner), owner.name));
  return check_alone(books_->of_workspace(owner.workspace), owner.workspace);
}

void budget_ledger::settle(const cluster_record& record, timestamp now) {
  const auto share = share_of(record);
  const std::scoped_lock lock{books_->mutex};
  auto& held = books_->holding_of(record, now);
  if (share.usd_per_hour != held.share.usd_per_hour || share.gpus != held.share.gpus ||
      record.meter.usd_per_hour != held.billed_usd_per_hour)
    books_->change(held, share, record.meter.usd_per_hour, now);
}

void budget_ledger::forget(const cluster_id& id, timestamp now) {
  const std::scoped_lock lock{books_->mutex};
  if (const auto held = books_->holdings.extract(id))
    for (auto* one : books_->tallies_of(held.mapped().owner))
      one->add(held.mapped(), -1, now);
}

budget_terms budget_ledger::terms_for(const user& owner, timestamp now) const {
  const std::scoped_lock lock{books_->mutex};
  budget_terms terms;
  const auto heed = [&](const budget& one, const std::string& name) {
    const auto tighten = [&]<class Limit>(std::optional<budget_terms::term<Limit>>& term,
                                          std::optional<int> cap) {
      if (cap && (!term || Limit{*cap} < term->value))
        term = {Limit{*cap}, one.source(name)};
    };
    tighten(terms.longest_idle, one.caps.idle_minutes);
    tighten(terms.longest_stopped, one.caps.stopped_days);
    const auto action = one.caps.when_spent.value_or(spent_action::down_if_told);
    if (!one.caps.usd_per_month || action == spent_action::keep)
      return;
    terms.has_monthly_cap = true;
    if (action > spent_action::stop)
      terms.deletes_unstoppable = one.source(name);
    if (one.used.usd_this_month(now) >= *one.caps.usd_per_month &&
        (!terms.spent || action > terms.spent->value))
      terms.spent = {action, one.source(name)};
  };
  heed(books_->of_user(owner), owner.name);
  heed(books_->of_workspace(owner.workspace), owner.workspace);
  return terms;
}

budget_usage budget_ledger::usage_of_user(const user& who, timestamp now) const {
  const std::scoped_lock lock{books_->mutex};
  return usage_of(books_->of_user(who), now);
}

budget_usage budget_ledger::usage_of_workspace(const std::string& name, timestamp now) const {
  const std::scoped_lock lock{books_->mutex};
  return usage_of(books_->of_workspace(name), now);
}

std::vector<user> budget_ledger::users() const {
  const std::scoped_lock lock{books_->mutex};
  std::vector<user> all;
  for (const auto& [uid, one] : books_->users)
    all.push_back({uid, one.name});
  return all;
}

} // namespace aloft
