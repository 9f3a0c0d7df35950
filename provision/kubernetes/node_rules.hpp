#pragma once

#include "provision/kubernetes/listing/summaries.hpp"

/// Which nodes a pod may go to, as node affinity says it.
namespace aloft::kubernetes {

/// The key of a requirement on a node's name rather than on a label.
constexpr auto node_name_field = "metadata.name";

struct node_requirement {
  std::string key;
  /// `In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` or `Lt`.
  std::string relation;
  std::vector<std::string> values;
  bool is_on_field = false;

  bool operator==(const node_requirement&) const = default;
};

/// All of these must hold.
using node_term = std::vector<node_requirement>;

node_requirement label_is(std::string key, std::string value);

bool matches(const node_summary& node, const node_term& term);
bool matches_any(const node_summary& node, const std::vector<node_term>& terms);

/// One reason to keep a pod to some nodes.
struct node_rule {
  /// Any of these will do.
  std::vector<node_term> terms;
  /// What to say if it leaves no node.
  std::string unmet;
  std::string hint;
  /// Its one term is made of label_is, and is written as a nodeSelector, which GKE's admission looks for.
  bool is_selector = false;
};

} // namespace aloft::kubernetes
