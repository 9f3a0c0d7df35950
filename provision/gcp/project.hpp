#pragma once

#include <set>

#include "provision/cloud/access_tokens.hpp"
#include "provision/gcp/credentials.hpp"

namespace aloft::gcp {

/// Each takes a path that begins with `projects/`.
std::string compute_url(std::string_view path);
std::string tpu_url(std::string_view path);

/// The collections of the TPU API.
constexpr std::string_view tpu_collection = "nodes";
constexpr std::string_view queued_tpu_collection = "queuedResources";

result<cloud::token_request> token_request_of(const credentials& keys);

/// A change that Google has taken on, and that may still fail.
struct operation {
  std::string purpose;
  /// In its own zone or region, or global.
  std::string url;
  /// Nothing while it runs.
  std::optional<result<void>> outcome;
};

/// Calls one project, with whatever credentials the daemon has now. Its id is never given to another project,
/// so other credentials either reach the same machines or are refused.
class project {
public:
  project(std::shared_ptr<cloud::vendor> cloud, std::shared_ptr<cloud::access_tokens> tokens, std::string id,
          std::string key_file);

  const std::string& id() const { return id_; }
  const std::shared_ptr<cloud::vendor>& vendor() const { return vendor_; }
  const std::string& owner() const { return vendor_->context().owner; }

  /// `projects/ID/REST`.
  std::string path(std::string_view rest) const;

  awaitable<result<credentials>> current_credentials() const;

  awaitable<result<json_value>> get(std::string purpose, std::string url);

  /// All pages of a collection of Compute Engine's, be it aggregated or not. It fails if a part of `region`
  /// is out of reach; with no region, if any part is.
  awaitable<result<std::vector<json_value>>> list(std::string path, std::string filter = {},
                                                  std::string region = {});
  /// Likewise, of every zone. Each item's name is its path.
  awaitable<result<std::vector<json_value>>> list_tpus(std::string region,
                                                       std::string_view collection = tpu_collection);

  awaitable<result<operation>> begin(cloud::call change);
  /// Asks once how it stands. Its own failure is in the outcome.
  awaitable<result<operation>> refresh(operation begun);
  /// Waits for its end. Fails with `outcome_unknown` if that was not seen.
  awaitable<result<void>> finish(operation begun);
  /// Begins and finishes it.
  awaitable<result<void>> perform(cloud::call change);

  /// Runs all side by side to their ends, and yields the first failure.
  awaitable<result<void>> all_of(std::vector<awaitable<result<void>>> steps) const;

  /// The right to change a cluster's shared objects, some of which all regions use.
  struct turn {
    std::shared_ptr<io::semaphore> line;
    io::semaphore::permit permit;
  };
  awaitable<turn> take_turn(cluster_id cluster);

  /// The names of the nodes whose create is under way, in any region.
  std::multiset<std::string> launching;

private:
  awaitable<result<json_value>> send(cloud::call wanted);
  awaitable<result<std::vector<std::string>>> authorize(io::http::request& request);
  awaitable<result<std::vector<json_value>>> pages_of(std::string purpose, std::string url,
                                                      std::string region);

  std::shared_ptr<cloud::vendor> vendor_;
  std::shared_ptr<cloud::access_tokens> tokens_;
  std::string id_;
  /// Empty for the daemon's usual one.
  std::string key_file_;
  cloud::json_api api_;
  std::map<cluster_id, std::weak_ptr<io::semaphore>> lines_;
};

} // namespace aloft::gcp
