#pragma once

#include <optional>
#include <unordered_map>

#include "core/api/gpus.hpp"
#include "provision/kubernetes/listing/pools.hpp"

namespace aloft::kubernetes {

/// A cluster's nodes, and what its pods hold of their accelerators. Pods that hold none cost nothing.
class gpu_ledger {
public:
  struct entry {
    node_summary node;
    std::vector<accelerator_pool> pools;
  };

  struct usage {
    std::int64_t held = 0;
    /// The part of it that pods hold which are being deleted.
    std::int64_t ending = 0;
  };

  explicit gpu_ledger(accelerator_keys keys = {});

  const accelerator_keys& keys() const;

  /// These add or replace.
  void set_node(node_summary node);
  void set_pod(const pod_holding& pod);
  void remove_node(const std::string& name);
  void remove_pod(const std::string& id);

  /// For a new listing, which is read into a ledger of its own so that nobody sees half of it.
  void take_nodes_from(gpu_ledger other);
  void take_pods_from(gpu_ledger other);
  /// Until pods are taken, and after this, what is held is unknown.
  void forget_pods(std::string why = "the pods could not be listed");

  /// By name.
  const std::map<std::string, entry>& nodes() const;
  bool has_accelerators() const;
  /// Nothing if it is unknown.
  std::optional<usage> usage_of(const std::string& node, const std::string& resource) const;

  /// One for each node with accelerators, or with pods that hold some. A taint whose key is the accelerator's
  /// resource is always tolerated, and for MIG slices that of whole GPUs too.
  std::vector<aloft::api::gpu_node> report(const std::optional<std::string>& context,
                                           const std::vector<toleration>& tolerations) const;

private:
  /// 128 bits of a hash, which stand for a name in a fraction of its room.
  using digest = std::pair<std::uint64_t, std::uint64_t>;
  struct first_half {
    size_t operator()(const digest& whole) const noexcept { return whole.first; }
  };

  /// What is held of one resource of one node.
  struct tally {
    std::string node;
    std::string resource;
    usage used;
  };

  /// One pod's part of a tally.
  struct share {
    digest tally;
    std::int64_t amount = 0;
    bool is_ending = false;
  };

  static digest digest_of(std::string_view name, std::string_view qualifier = {});
  void remove_shares(const digest& pod);
  aloft::api::gpu_node report_node(const entry& known, const std::vector<const tally*>& held,
                                   const std::vector<toleration>& tolerations) const;

  accelerator_keys keys_;
  std::map<std::string, entry> nodes_;
  std::unordered_map<digest, tally, first_half> tallies_;
  std::unordered_multimap<digest, share, first_half> shares_;
  /// Nothing if they are known.
  std::optional<std::string> why_pods_are_unknown_;
};

/// Why no new pod would go there: not ready, cordoned or tainted. Empty if one would. The pod also tolerates
/// the taint of the `resource` that it asks for, as in `report`.
std::string why_unavailable(const node_summary& node, const std::vector<toleration>& tolerations,
                            std::string_view resource = {});

} // namespace aloft::kubernetes
