#include "os/unix_socket.hpp"

#include <cerrno>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <fmt/core.h>

#include "os/files.hpp"

namespace aloft::os {
namespace {

using socket_call = int (*)(int, const sockaddr*, socklen_t);

/// A new socket after bind or connect; on failure an empty descriptor, with errno set.
descriptor socket_after(socket_call call, std::string path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  descriptor directory;
  if (path.size() >= sizeof address.sun_path) {
    directory = descriptor{::open(parent_of(path).c_str(), O_PATH | O_CLOEXEC)};
    if (!directory)
      return {};
    path = fmt::format("/proc/self/fd/{}/{}", directory.get(), path.substr(path.rfind('/') + 1));
  }
  if (path.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return {};
  }
  path.copy(address.sun_path, path.size());
  descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!socket || call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return {};
  return socket;
}

} // namespace

result<descriptor> listen_at(const std::string& path, mode_t mode) {
  ::unlink(path.c_str());
  auto socket = socket_after(::bind, path);
  if (!socket || ::chmod(path.c_str(), mode) != 0 || ::listen(socket.get(), SOMAXCONN) != 0)
    return fail_with_errno("listen at", path);
  return socket;
}

result<descriptor> connect_to(const std::string& path) {
  if (auto socket = socket_after(::connect, path))
    return socket;
  const bool nobody_listens = errno == ENOENT || errno == ECONNREFUSED || errno == EINTR;
  auto error = fail_with_errno("connect to", path);
  if (nobody_listens)
    error.error().code = ec::unavailable;
  return error;
}

} // namespace aloft::os
