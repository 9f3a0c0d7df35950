#include "daemon/catalog_service.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "actors/log.hpp"
#include "core/base/text.hpp"
#include "os/system.hpp"

namespace aloft::daemon {
namespace {

using clock = std::chrono::steady_clock;

constexpr auto usual_url =
    "https://raw.githubusercontent.com/skypilot-org/skypilot-catalog/master/catalogs/v8";
constexpr auto mirror_url = "https://skypilot-catalog.s3.us-east-1.amazonaws.com/catalogs/v8";

/// How often they are published.
constexpr duration freshness = 7h;
constexpr duration longest_download = 3min;
/// Both count from the start of a download: behind a firewall that drops packets, one hangs for minutes.
constexpr duration wait_for_download = 20s;
constexpr duration longest_wait_for_retry = 2s;
/// After a failure.
constexpr duration pause_if_missing = 1min;
constexpr duration pause_if_old = 15min;

awaitable<result<source_file>> download_file(io::http::client& http, std::string url) {
  ALOFT_CO_LET(address, io::http::parse_url(url));
  ALOFT_CO_LET(reply, co_await http.send({.url = std::move(url), .timeout = longest_download}));
  if (reply.status != 200)
    co_return fail(ec::unavailable,
                   fmt::format("{} answered with HTTP {}", address.authority(), reply.status));
  co_return source_file{"the download", std::move(reply.body)};
}

} // namespace

catalog_service::catalog_service(io::event_loop& loop, const std::string& home)
    : loop_{loop},
      http_{loop},
      files_{home + "/catalogs", os::expand_home("~/.sky/catalogs/v8")},
      folder_{home + "/catalogs"} {}

awaitable<catalog_set> catalog_service::get(std::vector<const market*> clouds, catalog_settings settings) {
  const auto began = clock::now();
  auto found = co_await read_all(clouds);
  const auto is_missing = [&](size_t i) { return !found[i] && found[i].error().code == ec::not_found; };
  std::vector<const download*> awaited;
  for (size_t i = 0; i < clouds.size(); ++i) {
    auto& last = downloads_[clouds[i]];
    const bool is_old = found[i] && !found[i]->is_edited && os::now() - found[i]->updated_at > freshness;
    if (!settings.update || !clouds[i]->is_published || !(is_old || is_missing(i))) {
      last.setback.reset();
      continue;
    }
    const bool is_retry = last.setback && last.url == settings.url;
    const duration pause = !is_retry ? 0s : is_old ? pause_if_old : pause_if_missing;
    // One that ended after the files were read counts too.
    if (!last.is_running && last.ended_at + pause < began) {
      last.is_running = true;
      last.awaited_until = began + (is_retry ? longest_wait_for_retry : wait_for_download);
      loop_.spawn(run_download(*clouds[i], settings.url));
    }
    if (!is_old)
      awaited.push_back(&last);
  }
  for (const auto* one : awaited)
    while (one->is_running && clock::now() < one->awaited_until)
      co_await download_ended_.wait(std::chrono::ceil<duration>(one->awaited_until - clock::now()));
  if (!awaited.empty())
    found = co_await read_all(clouds);

  catalog_set made;
  // By cause, since 18 downloads tend to fail for one.
  std::map<std::string, std::vector<std::string>> missing;
  for (size_t i = 0; i < clouds.size(); ++i) {
    const std::string name{clouds[i]->name};
    const auto& last = downloads_[clouds[i]];
    if (const auto& stored = found[i]) {
      made.lists.push_back({clouds[i], stored->prices});
      made.origins.push_back({name, stored->path, stored->updated_at, stored->is_edited});
      if (!stored->prices->flaw.empty())
        made.notices.push_back(stored->prices->flaw);
      if (last.setback)
        made.notices.push_back(fmt::format("the catalog for {} is old: {}", name, last.setback->message));
    } else if (!is_missing(i)) {
      made.failures.push_back(stored.error());
    } else if (last.setback) {
      missing[last.setback->message + (last.is_running ? "; another try is under way" : "")].push_back(name);
    } else if (last.is_running) {
      missing["the download is still under way"].push_back(name);
    } else if (!settings.update) {
      missing["catalog.update is false"].push_back(name);
    } else if (clouds.size() == 1) {
      missing["none is published"].push_back(name);
    }
  }
  for (const auto& [cause, names] : missing)
    made.failures.push_back({ec::not_found,
                             fmt::format("there is no catalog for {}: {}", join(names, ", "), cause),
                             fmt::format("a copy of SkyPilot's vms.csv can be put in {}/{}/",
                                         printable(folder_), names.size() == 1 ? names.front() : "CLOUD")});
  co_return made;
}

awaitable<std::vector<result<storage::stored_catalog>>> catalog_service::read_all(
    const std::vector<const market*>& clouds) {
  co_return co_await loop_.offload([&] {
    std::vector<result<storage::stored_catalog>> all;
    for (const auto* cloud : clouds)
      all.push_back(files_.read(*cloud));
    return all;
  });
}

awaitable<void> catalog_service::run_download(const market& cloud, std::optional<std::string> base_url) {
  result<void> outcome;
  try {
    outcome = co_await fetch(cloud, base_url.value_or(usual_url));
    if (!outcome && !base_url && co_await fetch(cloud, mirror_url))
      outcome = {};
  } catch (const std::exception& error) {
    outcome = fail(ec::failed, error.what());
  }
  if (!outcome)
    actors::log(actors::severity::warning, "", "",
                fmt::format("the catalog for {} is not updated: {}", cloud.name, outcome.error().message));
  downloads_[&cloud] = {.setback = outcome ? std::nullopt : std::optional{outcome.error()},
                        .ended_at = clock::now(),
                        .url = std::move(base_url)};
  download_ended_.notify_all();
}

awaitable<result<void>> catalog_service::fetch(const market& cloud, std::string base_url) {
  if (base_url.ends_with('/'))
    base_url.pop_back();
  const auto folder = fmt::format("{}/{}/", base_url, cloud.name);
  ALOFT_CO_LET(machines, co_await download_file(http_, folder + "vms.csv"));
  ALOFT_CO_TRY(co_await loop_.offload([&] { return files_.replace(cloud, machines); }));
  if (!cloud.uses_image_list)
    co_return result<void>{};
  // Its provider has a default image of its own, so the prices are worth having without these.
  const auto images = co_await download_file(http_, folder + "images.csv");
  const auto stored = co_await loop_.offload(
      [&] { return images ? files_.replace_images(cloud, *images) : fail(images.error()); });
  if (!stored)
    actors::log(
        actors::severity::warning, "", "",
        fmt::format("the list of images for {} is not updated: {}", cloud.name, stored.error().message));
  co_return result<void>{};
}

} // namespace aloft::daemon
