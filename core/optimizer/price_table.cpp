#include "core/optimizer/price_table.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft {
namespace {

constexpr size_t most_similar_models = 12;

std::optional<double> if_offered(double price) {
  return price < not_offered ? std::optional{price} : std::nullopt;
}

/// The lowest prices of each region.
std::vector<listing> by_region(const machine_type& type, const catalog& prices,
                               const std::vector<bool>& places) {
  std::vector<listing> regions;
  for (const auto& sold : type.listings) {
    if (!places[sold.place])
      continue;
    if (regions.empty() || prices.places[regions.back().place].region != prices.places[sold.place].region)
      regions.push_back(sold);
    regions.back().price = std::min(regions.back().price, sold.price);
    regions.back().spot_price = std::min(regions.back().spot_price, sold.spot_price);
  }
  return regions;
}

auto prices_of(const api::price& row) {
  return std::pair{row.price_usd_per_hour.value_or(not_offered),
                   row.spot_price_usd_per_hour.value_or(not_offered)};
}

void add_rows(const price_list& list, const std::vector<bool>& places, const price_query& query,
              std::vector<api::price>& rows) {
  // By model, count, instance type and region; the last two are empty where only the cheapest is wanted.
  std::map<std::tuple<std::string_view, double, std::string_view, std::string_view>, api::price> cheapest;
  for (const auto& type : list.prices->types) {
    const auto& model = type.accelerator.model;
    if (!has_count(type, query.count.value_or(type.accelerator_count)) || !is_usual_host(type) ||
        (!query.model.empty() && !equals_ignoring_case(model, query.model)))
      continue;
    for (const auto& sold : by_region(type, *list.prices, places)) {
      const auto& region = list.prices->places[sold.place].region;
      const auto [known, is_new] = cheapest.try_emplace(
          {model, type.accelerator_count, type.usual_host_cpus > 0 ? "" : std::string_view{type.name},
           query.all_regions ? std::string_view{region} : ""});
      if (is_new || std::pair{sold.price, sold.spot_price} < prices_of(known->second))
        known->second = {to_string(infra{std::string{list.cloud->name}, region}),
                         type.name,
                         model,
                         type.accelerator_count,
                         if_known(type.accelerator.memory_gib),
                         if_known(type.cpus),
                         if_known(type.memory_gib),
                         if_offered(sold.price),
                         if_offered(sold.spot_price)};
    }
  }
  for (auto& [key, row] : cheapest)
    rows.push_back(std::move(row));
}

/// Names the models that the query might have meant; if it found nothing, with their counts.
std::optional<std::string> similar_to(const std::vector<price_list>& lists, const price_query& query,
                                      bool found_some) {
  std::set<std::pair<std::string, double>> similar;
  for (const auto& list : lists)
    for (const auto& one : near_matches(*list.prices, {query.model}))
      if (!equals_ignoring_case(one.name, query.model))
        similar.emplace(one.name, 0);
      else if (!found_some)
        similar.emplace(one.name, one.count);
  std::vector<std::string> names;
  for (const auto& [model, count] : similar)
    if (names.size() < most_similar_models)
      names.push_back(count > 0 ? fmt::format("{}:{:g}", model, count) : model);
  if (found_some && names.empty())
    return std::nullopt;
  auto others = printable("the catalogs also have " + join(names, ", "));
  if (found_some)
    return others;
  return fmt::format("no price is listed for {}{}{}{}", printable(query.model),
                     query.count ? fmt::format(":{:g}", *query.count) : "",
                     query.place == infra{} ? "" : " in " + printable(to_string(query.place)),
                     names.empty() ? "" : "; " + others);
}

} // namespace

result<api::price_report> compare_prices(const std::vector<price_list>& lists, const price_query& query) {
  api::price_report report;
  for (const auto& list : lists) {
    if (auto where = select_places(list, query.place)) {
      add_rows(list, where->places, query, report.prices);
      if (!where->notice.empty())
        report.notices.push_back(std::move(where->notice));
    } else if (!query.place.cloud.empty()) {
      return fail(ec::not_found, fmt::format("{}: {}", list.cloud->name, where.error().message),
                  where.error().hint);
    }
  }
  std::ranges::sort(report.prices, {}, [](const api::price& row) {
    return std::tuple{to_lower(row.accelerator), row.count, prices_of(row),
                      std::tie(row.infra, row.instance_type)};
  });
  if (!query.model.empty() && !lists.empty())
    if (auto similar = similar_to(lists, query, !report.prices.empty()))
      report.notices.push_back(std::move(*similar));
  return report;
}

} // namespace aloft
