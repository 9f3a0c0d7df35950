#include "provision/kubernetes/recount.hpp"

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "provision/kubernetes/streamed_listing.hpp"

namespace aloft::kubernetes {
namespace {

/// Beyond this, one listing of all pods is quicker than one for each node.
constexpr size_t most_nodes_listed_singly = 16;

} // namespace

awaitable<result<std::shared_ptr<const gpu_ledger>>> recount::take(std::vector<std::string> busy_nodes) {
  busy_nodes_.insert(busy_nodes.begin(), busy_nodes.end());
  for (const auto too_early = rounds_begun_;;) {
    ALOFT_CO_LET(counted, co_await counting_.run(count()));
    if (counted.number > too_early)
      co_return std::move(counted.ledger);
  }
}

awaitable<result<recount::round>> recount::count() {
  const auto number = ++rounds_begun_;
  const std::string unfinished = "status.phase!=Succeeded,status.phase!=Failed";
  std::vector<std::string> selectors;
  for (const auto& node : std::exchange(busy_nodes_, {}))
    selectors.push_back(fmt::format("{},spec.nodeName={}", unfinished, node));
  if (selectors.size() > most_nodes_listed_singly)
    selectors = {unfinished};

  const auto ledger = std::make_shared<gpu_ledger>(keys_);
  gpu_ledger holdings{keys_};
  const item_sink sink{[&holdings](const pod_holding& pod) { holdings.set_pod(pod); },
                       [&ledger](node_summary node) { ledger->set_node(std::move(node)); }};
  ALOFT_CO_TRY(co_await stream_listing(server_, "/api/v1/nodes", item_kind::node, keys_, sink));
  for (const auto& selector : selectors)
    ALOFT_CO_TRY(co_await stream_listing(server_, "/api/v1/pods?fieldSelector=" + percent_encode(selector),
                                         item_kind::pod, keys_, sink));
  ledger->take_pods_from(std::move(holdings));
  co_return round{number, ledger};
}

} // namespace aloft::kubernetes
