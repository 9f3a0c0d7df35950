#pragma once

#include <set>

#include "core/optimizer/selection.hpp"

namespace aloft {

/// Gathers why price lists have nothing, so that clouds with the same reason are named together.
class refusal_summary {
public:
  void add(const price_list& list, const resources& wanted, failure why);

  /// Like `aws, gcp: no machine has H100:3`.
  std::vector<failure> finish() &&;

private:
  struct reason {
    failure why;
    std::vector<std::string> clouds;
  };

  std::vector<reason> reasons_;
  /// The model that was asked for comes first, and then counts that would be enough.
  std::set<std::tuple<bool, bool, std::string, double>> near_;
};

} // namespace aloft
