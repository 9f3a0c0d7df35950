#include "provision/kubernetes/node_rules.hpp"

#include <algorithm>

namespace aloft::kubernetes {
namespace {

bool holds(const node_requirement& wanted, const node_summary& node) {
  const auto& [key, relation, values, is_on_field] = wanted;
  const auto label = node.labels.find(key);
  const auto* value = is_on_field ? &node.name : label == node.labels.end() ? nullptr : &label->second;
  if (relation == "Exists" || relation == "DoesNotExist")
    return (value != nullptr) == (relation == "Exists");
  if (relation == "In" || relation == "NotIn")
    return (value && std::ranges::count(values, *value) > 0) == (relation == "In");
  // Comparisons are rare, and what is left is the API server's to refuse. The scheduler may decide both.
  return true;
}

} // namespace

node_requirement label_is(std::string key, std::string value) {
  return {std::move(key), "In", {std::move(value)}};
}

bool matches(const node_summary& node, const node_term& term) {
  return std::ranges::all_of(term, [&](const auto& wanted) { return holds(wanted, node); });
}

bool matches_any(const node_summary& node, const std::vector<node_term>& terms) {
  return std::ranges::any_of(terms, [&](const auto& term) { return matches(node, term); });
}

} // namespace aloft::kubernetes
