#pragma once

#include <string>
#include <string_view>

#include "io/awaitable.hpp"

namespace aloft::io {

/// The standard input and output of a program, here or on a node. Used on the I/O thread, with at most
/// one read and one write under way. Its owner keeps it alive until they have returned.
class byte_stream {
public:
  virtual ~byte_stream() = default;

  /// Waits for output, and returns at most 256 KiB of it; nothing is the end. A stream holds no buffer
  /// while it waits, and reads no further ahead, so the reader sets the pace.
  virtual awaitable<result<std::string>> read() = 0;

  virtual awaitable<result<void>> write(std::string_view bytes) = 0;

  /// Ends the program's input, and any read or write under way. Safe to repeat.
  virtual void close() = 0;

  /// The last of the program's standard error, and how it ended if it has: for an error message.
  virtual std::string diagnostics() const = 0;
};

} // namespace aloft::io
