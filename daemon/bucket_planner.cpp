#include "daemon/bucket_planner.hpp"

#include <algorithm>
#include <fnmatch.h>
#include <unistd.h>

#include <fmt/core.h>

#include "agent/manifest/blob_directory.hpp"
#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "core/config/workspaces.hpp"
#include "daemon/bucket_service.hpp"
#include "os/system.hpp"
#include "provision/buckets/addresses.hpp"
#include "provision/buckets/task_buckets.hpp"

namespace aloft::daemon {
namespace {

using buckets::wish;
using finding = buckets::rclone::finding;

constexpr auto only_public =
    "the daemon lends its rights only to admins, and for the buckets in rbac.users_may_set; anyone can read "
    "a "
    "public one, or pass credentials of their own as secrets, and copy in setup";

/// A bucket that aloft has made stays where it is, whatever has been set up since.
awaitable<result<bucket_place>> locate(bucket_service& service, bucket_place place, std::string cloud,
                                       const config& workspace) {
  ALOFT_CO_LET(namesakes, co_await service.ledger.records(place.name));
  for (const auto& one : namesakes) {
    if (one.alias == place.name)
      co_return fail(ec::invalid,
                     fmt::format("{} only stands for a bucket's name in listings", quote(place.name)),
                     "pass the name itself as a secret");
    if (place.store.empty() || place.store == one.place.store)
      co_return one.place;
  }
  ALOFT_CO_LET(store, place.store.empty() ? co_await service.desk.usual_store(std::move(cloud), workspace)
                                          : service.desk.store_named(place.store));
  ALOFT_CO_LET(account, co_await store->own_account(store->login_in(workspace).value_or(store_login{})));
  place = {std::string{store->name()}, account, place.name, store->login_in(workspace)};
  ALOFT_CO_TRY(buckets::check_names(place));
  co_return place;
}

bool is_open_to_all(const team_settings& team, const bucket_place& place) {
  return std::ranges::any_of(team.open_buckets, [url = buckets::url_of(place)](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), url.c_str(), FNM_PATHNAME) == 0;
  });
}

awaitable<result<std::vector<wish>>> resolve(services& daemon, const task& work, caller by) {
  ALOFT_CO_LET(wishes, buckets::wishes_of(work));
  if (wishes.empty())
    co_return std::move(wishes);
  std::vector<source_file> layers{workspace_choice(by.who.workspace)};
  ALOFT_CO_LET(workspace, co_await daemon.config_for(by, std::move(layers)));
  const auto rules = daemon.rules.current();
  for (auto& one : wishes) {
    auto& use = one.use;
    if (one.is_named() && (by.is_admin || !rules->team.open_buckets.empty())) {
      ALOFT_CO_LET(
          place, co_await locate(*daemon.buckets, use.place, work.alternatives.at(0).place.cloud, workspace));
      use.place = place;
    }
    const bool is_trusted = by.is_admin || is_open_to_all(rules->team, use.place);
    if (one.is_named() && !is_trusted)
      co_return fail(
          ec::forbidden,
          fmt::format("the bucket {} would be reached with the daemon's rights", quote(use.place.name)),
          only_public);
    ALOFT_CO_LET(store, daemon.buckets->desk.store_named(use.place.store));
    // One that the daemon's usual credentials made is theirs in every workspace.
    if (!one.is_named() || use.place.login)
      use.place.login = is_trusted ? store->login_in(workspace) : std::nullopt;
    use.rights = !is_trusted      ? bucket_rights::none
                 : one.is_named() ? bucket_rights::daemons
                                  : bucket_rights::daemons_if_any;
    use.is_read_only |= !is_trusted && !use.is_copy;
  }
  co_return std::move(wishes);
}

bool has_it_made(const wish& one) {
  return one.is_named() && (!one.use.is_copy || !one.entry->local_sources.empty());
}

/// What need not be there yet.
enum class may_lack { nothing, objects, bucket };

/// All that can be learnt before anything is made.
awaitable<result<void>> check(buckets::desk& desk, wish one, may_lack excused) {
  auto& use = one.use;
  const auto client = co_await desk.open(use.place, use.rights);
  if (!client)
    co_return fail(client.error());
  const auto url = buckets::url_of(use.place, use.path);
  auto found = co_await client->rclone.look_at(use.path);
  if (!found && client->is_anonymous)
    found.error().hint = use.rights != bucket_rights::none
                             ? "it was tried without credentials, since the daemon has none for its store"
                             : only_public;
  ALOFT_CO_TRY(found);
  if (*found == finding::no_bucket && excused != may_lack::bucket)
    co_return fail(ec::not_found, fmt::format("the bucket {} does not exist", buckets::url_of(use.place)),
                   one.is_named()
                       ? "mode: COPY needs a source, or a bucket that exists"
                       : "check its spelling; a bucket that is given by `name` is made if it is missing");
  if (*found == finding::nothing_there && use.is_copy && !use.path.empty() && excused == may_lack::nothing)
    co_return fail(ec::not_found, fmt::format("there is nothing to copy at {}", quote(url)));
  // Access for a mount may need the bucket to exist.
  use.is_copy = true;
  ALOFT_CO_TRY(co_await desk.grant_for(use));
  co_return result<void>{};
}

/// Where a source's files go in the bucket: a lone directory's to the top, and all else under its own name.
std::string path_in_bucket(const bucket_mount& entry, std::string_view source, bool is_one_file) {
  while (source.ends_with('/'))
    source.remove_suffix(1);
  const auto name = source.substr(source.rfind('/') + 1);
  const bool has_name = !name.empty() && name != "." && name != ".." && name != "~";
  return has_name && (is_one_file || entry.has_list_of_sources) ? fmt::format("/{}", name) : "";
}

/// Makes a tree of links into the upload store. A link of the user's is left out, since rclone would follow
/// it on this machine. It blocks.
result<void> stage(services& daemon, const bucket_mount& entry,
                   const std::map<std::string, std::string>& uploads, std::uint32_t uid,
                   const std::string& top) {
  const auto blobs = daemon.uploads.blobs_of(uid);
  ALOFT_TRY(os::make_directories(top));
  for (size_t i = 0; i < entry.local_sources.size(); ++i) {
    const auto upload = uploads.find(entry.upload_name(i));
    if (upload == uploads.end())
      return fail(ec::invalid,
                  fmt::format("the submission names no upload for {}", quote(entry.local_sources[i])),
                  "the daemon never reads a client's files: upload them first, as aloftctl does");
    ALOFT_TRY(daemon.uploads.inspect(uid, upload->second));
    ALOFT_LET(files, blobs.read_manifest(upload->second));
    const auto base = top + path_in_bucket(entry, entry.local_sources[i], files.is_one_file());
    for (const auto& item : files.entries) {
      if (item.kind != manifest::entry_kind::file)
        continue;
      const auto path = item.path.empty() ? base : fmt::format("{}/{}", base, item.path);
      ALOFT_TRY(os::make_directories(os::parent_of(path)));
      if (::symlink(blobs.path_of(item.hash).c_str(), path.c_str()) != 0)
        return fail(ec::invalid, fmt::format("the sources of the bucket {} clash at {}", quote(*entry.name),
                                             quote(path.substr(top.size() + 1))));
    }
  }
  return {};
}

awaitable<result<void>> send_tree(buckets::desk& desk, bucket_place place, std::string top) {
  while (true) {
    ALOFT_CO_LET(client, co_await desk.open(place, bucket_rights::daemons));
    const auto began_at = os::now();
    const auto sent = co_await client.rclone.upload(top);
    // If it has outlasted its token, the next one skips what has arrived.
    if (sent || !client.expires_at || *client.expires_at < began_at || os::now() < *client.expires_at)
      co_return sent;
  }
}

awaitable<result<void>> upload_sources(services& daemon, const wish& one,
                                       const std::map<std::string, std::string>& uploads, std::uint32_t uid) {
  const auto top = fmt::format("{}/{}", staging_of(daemon), to_hex(os::random_bytes(8)));
  auto outcome = co_await daemon.loop.offload([&] { return stage(daemon, *one.entry, uploads, uid, top); });
  if (outcome)
    outcome = co_await send_tree(daemon.buckets->desk, one.use.place, top);
  co_await daemon.loop.offload([&] { (void)os::remove_tree(top); });
  co_return outcome;
}

awaitable<result<void>> check_and_make(services& daemon, const task& work,
                                       const std::map<std::string, std::string>& uploads, const caller& by,
                                       bucket_holder holder, bool follows_others) {
  ALOFT_CO_LET(wishes, co_await resolve(daemon, work, by));
  if (wishes.empty())
    co_return result<void>{};
  if (daemon.held)
    co_return fail(actors::daemon_is_held());
  auto& service = *daemon.buckets;
  for (const auto& one : wishes) {
    const bool may_be_made = one.is_named() && std::ranges::any_of(wishes, [&](const wish& other) {
                               return other.use.place == one.use.place && has_it_made(other);
                             });
    const auto excused = may_be_made      ? may_lack::bucket
                         : follows_others ? may_lack::objects
                                          : may_lack::nothing;
    ALOFT_CO_TRY(co_await check(service.desk, one, excused));
  }
  std::erase_if(wishes, [](const wish& one) { return one.use.rights == bucket_rights::none; });
  if (wishes.empty())
    co_return result<void>{};
  const auto pin = service.ledger.expect(holder);
  for (const auto& one : wishes) {
    const auto is_persistent = one.is_named() ? std::optional{one.entry->persistent} : std::nullopt;
    ALOFT_CO_TRY(co_await service.ledger.hold({one.use.place, holder, by.who.name, is_persistent,
                                               holds_any(one.use.place.name, work.secrets_in_paths)}));
    ALOFT_CO_TRY(co_await service.desk.grant_for(one.use));
    if (one.is_named() && !one.entry->local_sources.empty())
      ALOFT_CO_TRY(co_await upload_sources(daemon, one, uploads, by.who.uid));
  }
  co_return result<void>{};
}

} // namespace

awaitable<result<bucket_plan>> plan_buckets(services& daemon, const task& work, const caller& by) {
  ALOFT_CO_LET(wishes, co_await resolve(daemon, work, by));
  bucket_plan plan;
  for (auto& [use, entry] : wishes) {
    // A URL with a path may be one object, which only the node finds out.
    if (use.is_copy && (use.path.empty() || entry != nullptr) && use.target.starts_with('/') &&
        !use.target.starts_with("/tmp/"))
      plan.writable_paths.push_back({use.target});
    plan.uses.push_back(std::move(use));
  }
  co_return plan;
}

awaitable<result<void>> prepare_buckets(services& daemon, const task& work,
                                        const std::map<std::string, std::string>& uploads, const caller& by,
                                        bucket_holder holder, bool follows_others) {
  co_return concealed(co_await check_and_make(daemon, work, uploads, by, std::move(holder), follows_others),
                      work.secrets_in_paths);
}

} // namespace aloft::daemon
