#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/event_loop.hpp"
#include "io/http/message.hpp"
#include "io/single_flight.hpp"

namespace aloft::kubernetes {

/// A certificate or a key, which a kubeconfig may hold or name. `base64` wins.
struct pem_source {
  std::string base64;
  std::string path;
};

/// A program that prints credentials.
struct exec_plugin {
  std::string api_version;
  /// The program first.
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
  std::string install_hint;
  bool wants_cluster_info = false;
};

/// Each path in it has been resolved against the file that it came from.
struct kubeconfig {
  struct cluster {
    std::string server;
    pem_source authorities;
    std::string server_name;
    std::string proxy_url;
    bool skip_verification = false;
    bool disable_compression = false;
    /// JSON, for a plugin that asks about its cluster.
    std::string plugin_config = "null";
  };

  struct user {
    pem_source certificate;
    pem_source key;
    std::string token;
    std::string token_file;
    std::string username;
    std::string password;
    std::optional<exec_plugin> exec;
    /// The name of a built-in provider of old versions of kubectl.
    std::string auth_provider;
    /// Who to act as.
    std::vector<io::http::header> impersonation;
  };

  struct context {
    std::string cluster;
    std::string user;
    std::string namespace_name;
  };

  std::string current_context;
  std::map<std::string, cluster> clusters;
  std::map<std::string, user> users;
  std::map<std::string, context> contexts;

  /// Changes when the context is pointed elsewhere: its server's address, `#` and a digest. It is stored, so
  /// its form is fixed. Empty if there is no such context.
  std::string server_fingerprint(const std::string& context_name) const;
};

struct kubeconfig_sources {
  /// Strongest first. Those that do not exist are skipped.
  std::vector<std::string> files;
  /// Where a pod finds its own account, and the server that knows it. They make one more context.
  std::string service_account_directory;
  std::string in_cluster_server;
  std::string in_cluster_context = "in-cluster";
  /// Empty for the pod's own.
  std::string in_cluster_namespace;

  /// $KUBECONFIG, else ~/.kube/config, and what Kubernetes gives a pod.
  static kubeconfig_sources from_environment();
};

/// Merges as kubectl does: the first file to define a name wins. Blocks.
result<kubeconfig> load_kubeconfig(const kubeconfig_sources& sources);

/// The kubeconfig as its files are now. Used on the I/O thread.
class kubeconfig_cache {
public:
  kubeconfig_cache(io::event_loop& loop, kubeconfig_sources sources)
      : loop_{loop}, sources_{std::move(sources)} {}

  /// Yields the same object until a file changes.
  awaitable<result<std::shared_ptr<const kubeconfig>>> current();

  const kubeconfig_sources& sources() const { return sources_; }

private:
  awaitable<result<void>> reload(std::string fingerprint);

  io::event_loop& loop_;
  kubeconfig_sources sources_;
  std::shared_ptr<const kubeconfig> loaded_;
  std::string fingerprint_;
  io::single_flight<void> loading_;
};

} // namespace aloft::kubernetes
