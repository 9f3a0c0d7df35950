#pragma once

#include "core/cluster/offer.hpp"
#include "io/http/client.hpp"
#include "provision/kubernetes/credentials.hpp"

namespace aloft::kubernetes {

/// Keeps an account's calls to the server that its context named at first. Another would say that all of the
/// account's objects are gone, and they would be forgotten while they run on.
///
/// A server that has only moved, or has a new authority, is known again by the uid of any namespace that
/// was used on it, which is kept in a file. Without such a file it counts as another.
class server_binding {
public:
  /// With no `directory`, nothing is kept.
  server_binding(io::event_loop& loop, std::shared_ptr<io::http::client> http, account where,
                 const std::string& directory);

  /// Fails unless these lead to the account's server: with `forbidden` if they are refused, else with
  /// `unavailable`. Free while the context is unchanged.
  awaitable<result<void>> admit(std::shared_ptr<const access> with);

  /// The server has answered, so its uid can be kept.
  void answered(const std::shared_ptr<const access>& with);

private:
  /// Empty if there is no such namespace; nothing without the right to see it.
  awaitable<result<std::optional<std::string>>> ask_for_uid(std::shared_ptr<const access> with,
                                                            std::string scope);
  awaitable<void> keep_uid(std::shared_ptr<const access> with);
  awaitable<result<void>> recognise(std::shared_ptr<const access> with);

  io::event_loop& loop_;
  std::shared_ptr<io::http::client> http_;
  account where_;
  /// The directory of this server's uids, which all of its accounts share.
  std::string notes_;
  bool is_kept_ = false;
  /// Another fingerprint, which has proved to be the same server's.
  std::string recognised_;
  io::single_flight<void> recognising_;
};

} // namespace aloft::kubernetes
