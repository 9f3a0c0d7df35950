#pragma once

#include <string>

#include "core/cluster/buckets.hpp"
#include "core/config/config.hpp"
#include "core/json/value.hpp"

namespace aloft::gcp {

/// Application Default Credentials from a file. The metadata server is never asked: a daemon that happens to
/// run on Compute Engine must not rent machines as its host.
struct credentials {
  std::string path;
  /// The file's content, which is secret.
  json_value fields;
  /// Where new clusters go. Empty if nothing names one.
  std::string project;

  bool is_service_account() const { return fields["type"].text() == "service_account"; }
  /// For messages.
  std::string holder() const;
};

/// Its key's file and its project, where it has its own.
store_login login_of_workspace(const config& settings);

/// `not_found` if the daemon's usual file is missing. It blocks.
result<credentials> read_credentials(const store_login& chosen);

} // namespace aloft::gcp
