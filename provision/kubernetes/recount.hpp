#pragma once

#include <set>

#include "provision/kubernetes/api.hpp"
#include "provision/kubernetes/listing/ledger.hpp"

namespace aloft::kubernetes {

/// Asks the API server itself, since a watch may lag. Callers that wait at the same time share the listings.
class recount {
public:
  recount(api& server, accelerator_keys keys) : server_{server}, keys_{std::move(keys)} {}

  /// All nodes, and at least what is held on these, as of some time after this call.
  awaitable<result<std::shared_ptr<const gpu_ledger>>> take(std::vector<std::string> busy_nodes);

private:
  struct round {
    std::uint64_t number = 0;
    std::shared_ptr<const gpu_ledger> ledger;
  };

  awaitable<result<round>> count();

  api& server_;
  accelerator_keys keys_;
  /// For the next round.
  std::set<std::string> busy_nodes_;
  std::uint64_t rounds_begun_ = 0;
  io::single_flight<round> counting_;
};

} // namespace aloft::kubernetes
