#include "daemon/api.hpp"
#include "daemon/bucket_service.hpp"
#include "provision/buckets/addresses.hpp"

namespace aloft::daemon {

api_reply list_buckets(api_call& call) {
  // They have no owner: admins share them as they share the credentials.
  if (!call.by.is_admin)
    co_return co_await call.reply(std::vector<api::bucket>{});
  ALOFT_CO_LET(views, co_await call.daemon.buckets->ledger.views(call.parameter("name")));
  co_return co_await call.reply(views);
}

api_reply delete_bucket(api_call& call) {
  ALOFT_CO_LET(purge, call.flag("purge"));
  if (call.daemon.held)
    co_return fail(actors::daemon_is_held());
  const auto& name = call.arguments.at(0);
  const auto url = call.parameter("url");
  // The name may hold a secret, and the audit trail keeps a failure's message.
  if (const auto valid = buckets::check_names({.name = name}); !valid)
    co_return fail(valid.error().code, "that cannot be the name of a bucket", valid.error().hint);
  auto& ledger = call.daemon.buckets->ledger;
  ALOFT_CO_LET(found, co_await ledger.records(name));
  if (!found.empty())
    call.announce("delete a bucket", found.front().shown_place().name);
  std::erase_if(found, [&](const bucket_record& one) {
    return url && buckets::url_of(one.place) != url && buckets::url_of(one.shown_place()) != url;
  });
  if (found.empty() && !url)
    co_return fail(ec::not_found, "aloft has made no bucket of that name",
                   "it deletes no other; `aloftctl storage ls` lists its own");
  if (found.size() > 1)
    co_return fail(ec::invalid, "several stores have a bucket of that name", "pass its url");
  if (!found.empty())
    ALOFT_CO_TRY(concealed(co_await ledger.remove(found.front().place, purge), found.front().secrets()));
  co_return co_await call.http.reply(204, "");
}

} // namespace aloft::daemon
