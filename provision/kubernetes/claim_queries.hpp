#pragma once

#include "provision/kubernetes/api.hpp"
#include "provision/kubernetes/claim_state.hpp"

/// Reads claims and their users. These change nothing, so they never fail with `outcome_unknown`.
namespace aloft::kubernetes {

std::string path_of_claim(const api& server, std::string_view name);

/// Nothing if there is none.
awaitable<result<std::optional<claim>>> find_claim(api& server, std::string name);
awaitable<result<std::vector<claim>>> list_claims(api& server);
awaitable<result<std::vector<storage_class>>> list_classes(api& server);

/// It only adds detail, so what cannot be read is left out.
awaitable<binding_evidence> gather_evidence(api& server);

/// By claim: the namespace's pods that have not ended, without those of `own_cluster`. One listing.
awaitable<result<std::map<std::string, std::vector<volume_user>>>> list_claim_users(
    api& server, std::string owner, std::optional<cluster_id> own_cluster = std::nullopt);

/// Kubernetes keeps a deleted claim while any scheduled pod refers to it, even one that has ended. Fails with
/// the name of such a pod.
awaitable<result<void>> check_no_pod_keeps(api& server, std::vector<std::string> claim_names);

} // namespace aloft::kubernetes
