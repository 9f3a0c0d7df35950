#include "os/descriptor.hpp"

#include <algorithm>
#include <cerrno>
#include <sys/resource.h>
#include <system_error>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::os {
namespace {

ec code_for(int error) {
  switch (error) {
    case ENOENT:
      return ec::not_found;
    case EACCES:
    case EPERM:
    case EROFS:
      return ec::forbidden;
    case ENOSPC:
    case EDQUOT:
      return ec::no_space;
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return ec::unavailable;
    default:
      return ec::failed;
  }
}

} // namespace

descriptor& descriptor::operator=(descriptor&& other) noexcept {
  const descriptor old{std::exchange(fd_, other.release())};
  return *this;
}

descriptor::~descriptor() {
  if (fd_ >= 0) {
    const int saved = errno;
    ::close(fd_);
    errno = saved;
  }
}

std::unexpected<failure> fail_with_errno(std::string_view action) {
  const int error = errno;
  return fail(code_for(error), fmt::format("cannot {}: {}", action, std::generic_category().message(error)));
}

std::unexpected<failure> fail_with_errno(std::string_view verb, std::string_view path) {
  const int error = errno;
  const auto action = fmt::format("{} {}", verb, quote(path));
  errno = error;
  return fail_with_errno(action);
}

result<size_t> read_some(int fd, std::span<char> buffer) {
  while (true) {
    const auto count = ::read(fd, buffer.data(), buffer.size());
    if (count >= 0)
      return static_cast<size_t>(count);
    if (errno != EINTR)
      return fail_with_errno("read");
  }
}

result<void> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(static_cast<size_t>(count));
    else if (errno != EINTR)
      return fail_with_errno("write");
  }
  return {};
}

size_t raise_open_file_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  // Some containers allow a billion, and programs that close every descriptor in turn then hang.
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 1 << 20);
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

} // namespace aloft::os
