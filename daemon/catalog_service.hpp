#pragma once

#include "core/api/plans.hpp"
#include "core/config/config.hpp"
#include "core/optimizer/selection.hpp"
#include "io/condition.hpp"
#include "io/http/client.hpp"
#include "storage/catalogs/catalog_files.hpp"

namespace aloft::daemon {

struct catalog_set {
  std::vector<price_list> lists;
  /// One for each of `lists`.
  std::vector<api::catalog_origin> origins;
  /// Why the other clouds have none. Each names its clouds.
  std::vector<failure> failures;
  std::vector<std::string> notices;
};

/// Gives out the clouds' catalogs, and keeps those that are used fresh. It is used on the I/O thread, and
/// must live as long as that runs.
class catalog_service {
public:
  catalog_service(io::event_loop& loop, const std::string& home);

  /// Waits a while for those that must be downloaded first. An old one is given at once, and replaced in the
  /// background.
  awaitable<catalog_set> get(std::vector<const market*> clouds, catalog_settings settings);

private:
  struct download {
    bool is_running = false;
    /// From then on, callers go on without it.
    std::chrono::steady_clock::time_point awaited_until;
    /// Of the last one, if it failed.
    std::optional<failure> setback;
    std::chrono::steady_clock::time_point ended_at = std::chrono::steady_clock::time_point::min();
    std::optional<std::string> url;
  };

  awaitable<void> run_download(const market& cloud, std::optional<std::string> base_url);
  awaitable<result<void>> fetch(const market& cloud, std::string base_url);
  awaitable<std::vector<result<storage::stored_catalog>>> read_all(const std::vector<const market*>& clouds);

  io::event_loop& loop_;
  io::http::client http_;
  storage::catalog_files files_;
  std::string folder_;
  std::map<const market*, download> downloads_;
  io::condition download_ended_;
};

} // namespace aloft::daemon
