#pragma once

#include "core/api/plans.hpp"
#include "core/optimizer/selection.hpp"

namespace aloft {

struct price_query {
  /// Empty for all of them.
  std::string model;
  std::optional<double> count;
  infra place;
  /// Else each instance type is shown once, in its cheapest region.
  bool all_regions = false;
};

/// By model and count, and then cheapest first. Of the hosts that an accelerator attaches to, it shows the
/// cheapest usual one. Fails if a cloud that is named has no such place.
result<api::price_report> compare_prices(const std::vector<price_list>& lists, const price_query& query);

} // namespace aloft
