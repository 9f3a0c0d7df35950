#include "provision/kubernetes/server_binding.hpp"

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"
#include "provision/kubernetes/objects.hpp"

namespace aloft::kubernetes {

server_binding::server_binding(io::event_loop& loop, std::shared_ptr<io::http::client> http, account where,
                               const std::string& directory)
    : loop_{loop}, http_{std::move(http)}, where_{std::move(where)} {
  if (!directory.empty() && !where_.fingerprint.empty())
    file_ = fmt::format("{}/{}-{}", directory, percent_encode(split(where_.fingerprint, '#').back()),
                        percent_encode(where_.scope));
}

awaitable<result<void>> server_binding::admit(std::shared_ptr<const access> with) {
  // A check that is under way may be of an earlier kubeconfig.
  while (!where_.fingerprint.empty() && with->fingerprint != where_.fingerprint &&
         with->fingerprint != recognised_)
    ALOFT_CO_TRY(co_await recognising_.run(recognise(with)));
  co_return result<void>{};
}

void server_binding::answered(const std::shared_ptr<const access>& with) {
  if (!file_.empty() && with->fingerprint == where_.fingerprint && !std::exchange(is_kept_, true))
    loop_.spawn(keep_uid(with));
}

awaitable<result<std::string>> server_binding::ask_for_uid(std::shared_ptr<const access> with) {
  ALOFT_CO_LET(reply, co_await http_->send(
                          with->request("GET", "/api/v1/namespaces/" + percent_encode(where_.scope))));
  if (reply.status != 200 && reply.status != 403 && reply.status != 404)
    co_return fail(ec::unavailable, fmt::format("it answered {}", reply.status));
  // Every kind of object has the same metadata.
  co_return reply.status == 200 ? from_json<pod>(reply.body).value_or(pod{}).metadata.uid : "";
}

awaitable<void> server_binding::keep_uid(std::shared_ptr<const access> with) {
  const auto uid = co_await ask_for_uid(std::move(with));
  is_kept_ = uid.has_value();
  if (!uid || uid->empty())
    co_return;
  // If this fails, a move is taken for another server, which loses nothing.
  co_await loop_.offload([file = file_, text = *uid]() -> result<void> {
    if (os::read_file(file) == text)
      return {};
    ALOFT_TRY(os::make_directories(os::parent_of(file)));
    return os::replace_file(file, text, os::durability::synced);
  });
}

awaitable<result<void>> server_binding::recognise(std::shared_ptr<const access> with) {
  const auto kept = co_await loop_.offload([file = file_] { return os::read_file(file).value_or(""); });
  const auto shown = co_await ask_for_uid(with);
  if (shown && !kept.empty() && *shown == kept) {
    recognised_ = with->fingerprint;
    co_return result<void>{};
  }
  const auto first = printable(split(where_.fingerprint, '#').front());
  co_return fail(
      ec::unavailable,
      shown ? fmt::format("it no longer names the server of the launch, which was at {}", first)
            : fmt::format("its server was at {} and has been changed: {}", first, shown.error().message),
      "put the old entry back in the daemon's kubeconfig; if that server is gone for good, "
      "`aloftctl down --purge` forgets the cluster");
}

} // namespace aloft::kubernetes
