#pragma once

#include "provision/kubernetes/kubeconfig.hpp"
#include "provision/provider.hpp"

namespace aloft::kubernetes {

constexpr std::string_view provider_name = "kubernetes";

/// The contexts that may be used, each with its namespace. `files` are named if there are none.
result<std::vector<account>> allowed_accounts(const kubeconfig& known, const config& settings,
                                              const std::vector<std::string>& files);

/// One offer for each allowed context that the query leaves open.
result<offer_list> make_offers(const kubeconfig& known, const std::vector<std::string>& files,
                               const offer_query& query);

} // namespace aloft::kubernetes
