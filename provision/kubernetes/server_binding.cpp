#include "provision/kubernetes/server_binding.hpp"

#include <map>

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"
#include "provision/kubernetes/objects.hpp"

namespace aloft::kubernetes {
namespace {

constexpr auto way_to_forget = "`aloftctl down --purge` and `aloftctl volumes delete --purge` forget";

/// The uids that are noted, by namespace.
std::map<std::string, std::string> read_notes(const std::string& directory) {
  std::map<std::string, std::string> uids;
  for (const auto& name : os::list_directory(directory).value_or(std::vector<std::string>{}))
    if (auto uid = os::read_file(directory + "/" + name).value_or(""); !uid.empty())
      uids[percent_decode(name).value_or(name)] = std::move(uid);
  return uids;
}

} // namespace

server_binding::server_binding(io::event_loop& loop, std::shared_ptr<io::http::client> http, account where,
                               const std::string& directory)
    : loop_{loop}, http_{std::move(http)}, where_{std::move(where)} {
  if (!directory.empty() && !where_.fingerprint.empty())
    notes_ = directory + "/" + percent_encode(split(where_.fingerprint, '#').back());
}

awaitable<result<void>> server_binding::admit(std::shared_ptr<const access> with) {
  // A check that is under way may be of an earlier kubeconfig.
  while (!where_.fingerprint.empty() && with->fingerprint != where_.fingerprint &&
         with->fingerprint != recognised_)
    ALOFT_CO_TRY(co_await recognising_.run(recognise(with)));
  co_return result<void>{};
}

void server_binding::answered(const std::shared_ptr<const access>& with) {
  if (!notes_.empty() && with->fingerprint == where_.fingerprint && !std::exchange(is_kept_, true))
    loop_.spawn(keep_uid(with));
}

awaitable<result<std::optional<std::string>>> server_binding::ask_for_uid(std::shared_ptr<const access> with,
                                                                          std::string scope) {
  ALOFT_CO_LET(reply,
               co_await http_->send(with->request("GET", "/api/v1/namespaces/" + percent_encode(scope))));
  // Every kind of object has the same metadata.
  if (reply.status == 200)
    co_return from_json<pod>(reply.body).value_or(pod{}).metadata.uid;
  if (reply.status == 401)
    co_return fail(ec::forbidden, "the API server does not accept the credentials",
                   "renew them in the daemon's kubeconfig");
  // A proxy's refusal says nothing about the namespace.
  const auto reason = from_json<api_status>(reply.body).value_or(api_status{}).reason;
  if (reason == "NotFound")
    co_return std::string{};
  if (reason == "Forbidden")
    co_return std::optional<std::string>{};
  co_return fail(ec::unavailable, fmt::format("the API server answered {}", reply.status));
}

awaitable<void> server_binding::keep_uid(std::shared_ptr<const access> with) {
  const auto shown = co_await ask_for_uid(std::move(with), where_.scope);
  is_kept_ = shown.has_value();
  const auto uid = shown.value_or(std::nullopt).value_or("");
  if (uid.empty())
    co_return;
  // If this fails, a move is not recognised, which loses nothing.
  co_await loop_.offload([file = notes_ + "/" + percent_encode(where_.scope), uid]() -> result<void> {
    if (os::read_file(file) == uid)
      return {};
    ALOFT_TRY(os::make_directories(os::parent_of(file)));
    return os::replace_file(file, uid, os::durability::synced);
  });
}

awaitable<result<void>> server_binding::recognise(std::shared_ptr<const access> with) {
  const auto first = printable(split(where_.fingerprint, '#').front());
  const auto noted = co_await loop_.offload([directory = notes_] { return read_notes(directory); });
  bool has_differed = false;
  for (const auto& note : noted) {
    const auto shown = co_await ask_for_uid(with, note.first);
    if (!shown)
      co_return fail(
          shown.error().code == ec::forbidden ? ec::forbidden : ec::unavailable,
          fmt::format("its server was at {} and has been changed: {}", first, shown.error().message),
          shown.error().hint);
    if (*shown == note.second) {
      recognised_ = with->fingerprint;
      co_return result<void>{};
    }
    has_differed |= shown->has_value();
  }
  if (has_differed)
    co_return fail(
        ec::unavailable, fmt::format("it no longer names the server that was at {}, but another", first),
        fmt::format("put the old entry back in the daemon's kubeconfig; if that server is gone for "
                    "good, {} what was there",
                    way_to_forget));
  co_return fail(
      ec::unavailable,
      fmt::format(
          "its address ({}) or authority has been changed, and whether the server is the same cannot be "
          "told without the right to get the namespace {}, both before and after",
          first, quote(where_.scope)),
      fmt::format("put the old entry back in the daemon's kubeconfig; or delete with kubectl what aloft made "
                  "there, and let {} it",
                  way_to_forget));
}

} // namespace aloft::kubernetes
