#include "provision/kubernetes/pod_needs.hpp"

#include <nlohmann/json.hpp>

#include "provision/kubernetes/listing/quantity.hpp"
#include "provision/kubernetes/objects.hpp"
#include "provision/kubernetes/pod_json.hpp"

namespace aloft::kubernetes {
namespace {

template <class Value>
Value field(const json& from, const std::string& key) {
  const auto& value = member(from, key);
  return value.is_null() ? Value{} : value.get<Value>();
}

/// Init containers are left out: they seldom ask for more than the task does.
void add_requests(const json& container, pod_needs& needs) {
  const auto& resources = member(container, "resources");
  auto amounts = member(resources, "limits");
  if (const auto& requests = member(resources, "requests"); !requests.empty())
    amounts.update(requests);
  for (const auto& [resource, amount] : amounts.items()) {
    const auto text = amount.is_string() ? amount.get<std::string>() : amount.dump();
    const auto value =
        parse_quantity(text, resource == "cpu" ? quantity_unit::thousandths : quantity_unit::ones);
    auto& sum = needs.requests[resource];
    sum = capped_sum(sum, std::max<std::int64_t>(value.value_or(0), 0));
  }
}

node_term read_term(const json& term) {
  node_term read;
  for (const bool is_on_field : {false, true})
    for (const auto& wanted : member(term, is_on_field ? "matchFields" : "matchExpressions"))
      read.push_back({field<std::string>(wanted, "key"), field<std::string>(wanted, "operator"),
                      field<std::vector<std::string>>(wanted, "values"), is_on_field});
  return read;
}

pod_needs read_or_throw(const json& pod) {
  const auto& spec = pod.at("spec");
  pod_needs needs;
  for (const auto& container : member(spec, "containers"))
    add_requests(container, needs);
  for (const auto& [key, value] : field<string_map>(spec, "nodeSelector"))
    needs.selector.push_back(label_is(key, value));
  const auto& required = member(member(member(spec, "affinity"), "nodeAffinity"),
                                "requiredDuringSchedulingIgnoredDuringExecution");
  for (const auto& term : member(required, "nodeSelectorTerms"))
    needs.affinity.push_back(read_term(term));
  for (const auto& one : member(spec, "tolerations"))
    needs.tolerations.push_back({field<std::string>(one, "key"), field<std::string>(one, "operator"),
                                 field<std::string>(one, "value"), field<std::string>(one, "effect")});
  const auto scheduler = field<std::string>(spec, "schedulerName");
  needs.is_placed_by_others = (!scheduler.empty() && scheduler != "default-scheduler") ||
                              !member(spec, "schedulingGates").empty() ||
                              !field<std::string>(spec, "nodeName").empty() ||
                              member(member(pod, "metadata"), "labels").contains(queue_label);
  needs.priority = field<std::int64_t>(spec, "priority");
  needs.may_preempt = field<std::string>(spec, "preemptionPolicy") != "Never";
  return needs;
}

} // namespace

std::optional<pod_needs> read_needs(std::string_view pod_json) {
  try {
    return read_or_throw(json::parse(pod_json));
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

} // namespace aloft::kubernetes
