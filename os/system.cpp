#include "os/system.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <sys/random.h>
#include <unistd.h>

#include <climits>

#include "core/base/ensure.hpp"

namespace aloft::os {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0')
    return std::nullopt;
  return value;
}

std::string expand_home(const std::string& path) {
  const auto home = environment_variable("HOME");
  return home && (path == "~" || path.starts_with("~/")) ? *home + path.substr(1) : path;
}

std::string executable_path() {
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(0, ::readlink("/proc/self/exe", path.data(), path.size())));
  return path;
}

timestamp now() {
  static std::atomic<duration> booted_at{duration::min()};
  const auto wall = std::chrono::floor<duration>(std::chrono::system_clock::now().time_since_epoch());
  timespec since_boot{};
  ::clock_gettime(CLOCK_BOOTTIME, &since_boot);
  const auto uptime = std::chrono::seconds{since_boot.tv_sec} + duration{since_boot.tv_nsec / 1000};
  auto known = booted_at.load();
  while (known < wall - uptime && !booted_at.compare_exchange_weak(known, wall - uptime)) {
  }
  return timestamp{std::max(known, wall - uptime) + uptime};
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < count;) {
    const auto got = ::getrandom(bytes.data() + filled, count - filled, 0);
    ensure(got >= 0 || errno == EINTR, "the kernel gives random bytes");
    filled += std::max<ssize_t>(0, got);
  }
  return bytes;
}

} // namespace aloft::os
