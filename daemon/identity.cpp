#include "daemon/identity.hpp"

#include <algorithm>
#include <pwd.h>
#include <unistd.h>

namespace aloft::daemon {
namespace {

/// Blocks, since users may live in a directory service.
std::string user_name(std::uint32_t uid) {
  std::string buffer(64 << 10, '\0');
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(uid);
}

} // namespace

awaitable<caller> identities::of(std::uint32_t uid) {
  if (!names_.contains(uid))
    names_.emplace(uid, co_await loop_.offload([uid] { return user_name(uid); }));
  const auto& name = names_.at(uid);
  const bool has_daemon_rights = uid == 0 || uid == ::geteuid();
  co_return caller{
      {uid, name}, has_daemon_rights || std::ranges::find(admins_, name) != admins_.end(), has_daemon_rights};
}

} // namespace aloft::daemon
