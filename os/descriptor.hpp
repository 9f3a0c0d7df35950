#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "core/base/failure.hpp"

namespace aloft::os {

/// Owns a file descriptor.
class descriptor {
public:
  descriptor() = default;
  explicit descriptor(int fd) : fd_{fd} {}
  descriptor(descriptor&& other) noexcept : fd_{other.release()} {}
  descriptor& operator=(descriptor&& other) noexcept;
  ~descriptor();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

private:
  int fd_ = -1;
};

/// `cannot <action>: <errno's text>`, with the code that suits errno. Call it at once after the call
/// that failed.
std::unexpected<failure> fail_with_errno(std::string_view action);

/// `cannot <verb> "<path>": <errno's text>`.
std::unexpected<failure> fail_with_errno(std::string_view verb, std::string_view path);

/// Reads what is there, waiting for at least one byte; 0 is the end.
result<size_t> read_some(int fd, std::span<char> buffer);

result<void> write_all(int fd, std::string_view bytes);

/// Raises the soft limit on open files to the hard one, and returns it.
size_t raise_open_file_limit();

} // namespace aloft::os
