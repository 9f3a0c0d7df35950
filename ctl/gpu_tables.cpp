#include "ctl/gpu_tables.hpp"

#include <map>
#include <set>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "provision/kubernetes/listing/pools.hpp"
#include "provision/kubernetes/listing/quantity.hpp"

namespace aloft::ctl {
namespace {

using count = std::optional<std::int64_t>;

constexpr auto if_filled = table::column::if_filled;

std::string text_of(const count& number) {
  return number ? std::to_string(*number) : "unknown";
}

count sum_of(const count& a, const count& b) {
  return a && b ? count{kubernetes::capped_sum(*a, *b)} : std::nullopt;
}

bool is_tpu(const api::gpu_share& share) {
  return share.resource == kubernetes::tpu_resource;
}

/// What has no name goes by its resource key.
std::string title_of(const api::gpu_node& node, const api::gpu_share& share) {
  const auto& name = share.accelerator ? *share.accelerator : share.resource;
  return is_tpu(share) && node.topology ? fmt::format("{} ({})", name, *node.topology) : name;
}

struct model_sums {
  std::set<std::int64_t> sizes;
  size_t nodes = 0;
  count total = 0;
  count allocated = 0;
  count free = 0;
  count most_free = 0;

  void add(const api::gpu_node& node, const api::gpu_share& share) {
    ++nodes;
    total = sum_of(total, share.total);
    allocated = sum_of(allocated, share.allocated);
    free = sum_of(free, share.free);
    most_free = most_free && share.free ? std::max(most_free, share.free) : std::nullopt;

    const auto size = share.total.value_or(0);
    const bool spans_hosts =
        is_tpu(share) && node.topology && kubernetes::tpu_chips_in(*node.topology) != size;
    if (!share.accelerator || size == 0 || spans_hosts)
      return;
    sizes.insert(size);
    // A pod takes all of a node's TPUs.
    for (std::int64_t part = 1; !is_tpu(share) && part < size; part = kubernetes::capped_sum(part, part))
      sizes.insert(part);
  }
};

void add_model_row(table& rows, std::string_view context, std::string_view model, const model_sums& sums) {
  std::vector<std::string> sizes;
  for (const auto size : sums.sizes)
    sizes.push_back(std::to_string(size));
  rows.add_row({context, model, join(sizes, ", "), std::to_string(sums.nodes), text_of(sums.total),
                text_of(sums.allocated), text_of(sums.free), text_of(sums.most_free)});
}

} // namespace

table model_table(const std::vector<api::gpu_node>& nodes) {
  std::map<std::pair<std::string, std::string>, model_sums> in_context;
  std::map<std::string, model_sums> overall;
  for (const auto& node : nodes) {
    for (const auto& share : shares_of(node)) {
      const auto model = title_of(node, share);
      in_context[{node.context.value_or(""), model}].add(node, share);
      overall[model].add(node, share);
    }
  }
  table rows{{{"CONTEXT", if_filled},
              {"GPU"},
              {"REQUESTABLE"},
              {"NODES"},
              {"TOTAL"},
              {"ALLOCATED"},
              {"FREE"},
              {"MAX FREE/NODE"}}};
  std::set<std::string> spread;
  for (const auto& [key, sums] : in_context) {
    add_model_row(rows, key.first, key.second, sums);
    if (sums.nodes != overall.at(key.second).nodes)
      spread.insert(key.second);
  }
  for (const auto& model : spread)
    add_model_row(rows, "(all)", model, overall.at(model));
  return rows;
}

table node_table(const std::vector<api::gpu_node>& nodes) {
  table rows{
      {{"CONTEXT", if_filled}, {"NODE"}, {"GPU"}, {"TOTAL"}, {"ALLOCATED"}, {"FREE"}, {"REASON", if_filled}}};
  for (const auto& node : nodes)
    for (const auto& share : shares_of(node))
      rows.add_row({node.context.value_or(""), node.name, title_of(node, share), text_of(share.total),
                    text_of(share.allocated), text_of(share.free), node.reason.value_or("")});
  return rows;
}

} // namespace aloft::ctl
