#pragma once

#include <cstdint>
#include <vector>

#include "core/base/time.hpp"
#include "core/config/budgets.hpp"
#include "core/yaml/node.hpp"

/// What the daemon's own config.yaml says about sharing it.
namespace aloft {

ALOFT_ENUM(user_role, admin, user, viewer)

struct workspace_rules {
  bool is_private = false;
  /// Its members may use each other's clusters, jobs, pools and volumes.
  bool is_shared = false;
  std::vector<std::string> allowed_users;

  /// Admins need no leave.
  bool admits(const std::string& user_name) const;
};

struct listener_settings {
  /// Numeric; empty if there is no listener.
  std::string address;
  std::uint16_t port = 0;
  /// Paths, or both empty.
  std::string certificate;
  std::string key;
  /// Where users reach it, with no final slash; may be empty.
  std::string url;

  bool operator==(const listener_settings&) const = default;
};

/// How long each is kept; nothing is for ever.
struct retention_settings {
  std::optional<duration> requests;
  std::optional<duration> events;
  std::optional<duration> logs;
  std::optional<duration> audit;
  std::optional<duration> history;
  duration uploads = std::chrono::days{14};
};

struct team_settings {
  user_role default_role = user_role::user;
  /// `default` is always among them.
  std::map<std::string, workspace_rules> workspaces;
  budget_rules budgets;
  /// Shell patterns of the URLs of the buckets that all users may reach with the daemon's rights.
  std::vector<std::string> open_buckets;
  listener_settings listener;
  retention_settings retention;
  /// Whether it has roles, workspaces or budgets at all.
  bool restricts_users = false;
};

/// `root` has been checked against the schema.
result<team_settings> read_team_settings(const yaml::node& root);

/// For users and workspaces. `what` is which.
result<void> check_team_name(std::string_view what, std::string_view name);

/// Whether a numeric address, or a host's name, can only be this machine.
bool is_loopback(std::string_view host);

} // namespace aloft
