#pragma once

#include "provision/kubernetes/kubeconfig.hpp"

namespace aloft::kubernetes {

/// What every request to a context's API server needs. Holds secrets.
struct access {
  /// With no final slash.
  std::string server;
  std::shared_ptr<const io::http::route> route;
  std::vector<io::http::header> headers;
  /// See kubeconfig::server_fingerprint.
  std::string fingerprint;
  bool compressed = true;

  io::http::request request(std::string method, const std::string& path) const;
  /// Whether a server would be shown the same credentials.
  bool proves_same_as(const access& other) const;
};

/// One context's credentials, renewed when they expire and when the kubeconfig changes.
class credentials {
public:
  credentials(io::event_loop& loop, std::shared_ptr<kubeconfig_cache> config, std::string context)
      : loop_{loop}, config_{std::move(config)}, context_{std::move(context)} {}

  awaitable<result<std::shared_ptr<const access>>> current();

  kubeconfig_cache& source() const { return *config_; }

  /// The server did not accept these, so the next call gets new ones.
  void reject(const std::shared_ptr<const access>& refused);

private:
  awaitable<result<std::shared_ptr<const access>>> renew(std::shared_ptr<const kubeconfig> from);

  io::event_loop& loop_;
  std::shared_ptr<kubeconfig_cache> config_;
  std::string context_;
  std::shared_ptr<const access> access_;
  std::shared_ptr<const kubeconfig> made_from_;
  timestamp renew_at_;
  io::single_flight<std::shared_ptr<const access>> renewing_;
};

} // namespace aloft::kubernetes
