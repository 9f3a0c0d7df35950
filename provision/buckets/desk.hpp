#pragma once

#include "core/json/value.hpp"
#include "io/single_flight.hpp"
#include "provision/buckets/rclone.hpp"
#include "provision/cloud/vendor.hpp"

namespace aloft::buckets {

/// What a node is given for one bucket.
struct grant {
  /// By name: rclone.conf, and what that leads to.
  std::map<std::string, std::string> files;
  std::optional<timestamp> expires_at;
  timestamp renew_at;
};

/// All stores, and the rules for who gets which of their keys. Only the daemon's own config.yaml counts here.
/// Used on the I/O thread.
class desk {
public:
  desk(const provider_context& context, object_stores stores);

  result<object_store*> store_named(std::string_view name) const;

  /// Where a bucket belongs that has no store: with `cloud`, or else with the first store that is set up.
  awaitable<result<object_store*>> usual_store(std::string cloud, const config& workspace) const;

  /// `storage.rclone`, or nothing.
  awaitable<std::string> configured_rclone();

  struct client {
    buckets::rclone rclone;
    /// Empty for the vendor's own.
    std::string endpoint;
    std::optional<timestamp> expires_at;
    bool is_anonymous = false;
  };
  awaitable<result<client>> open(bucket_place place, bucket_rights rights);

  /// All nodes share one until it is due.
  awaitable<result<grant>> grant_for(bucket_use use);

private:
  struct kept_grant {
    io::single_flight<grant> fetching;
    std::optional<grant> latest;
  };

  awaitable<result<grant>> fetch(bucket_place place, bucket_need need, bucket_rights rights);
  awaitable<json_value> settings();

  cloud::vendor config_;
  object_stores stores_;
  std::map<std::tuple<bucket_place, store_login, bucket_need, bucket_rights>, std::shared_ptr<kept_grant>>
      grants_;
};

} // namespace aloft::buckets
