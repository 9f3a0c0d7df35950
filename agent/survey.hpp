#pragma once

#include <memory>
#include <optional>
#include <sys/types.h>

#include "agent/node.hpp"
#include "agent/protocol/frames.hpp"

namespace aloft::agent {

/// Finds out which of a step's files the node lacks. It does so in a process of its own, since the cache is
/// locked for as long as another step takes to lay its files, and a cancel must not wait for that.
class survey {
public:
  static result<std::unique_ptr<survey>> start(const node& here,
                                               const std::vector<protocol::file_set>& files);

  survey(pid_t child, os::descriptor pipe) : child_{child}, pipe_{std::move(pipe)} {}
  survey(const survey&) = delete;
  survey& operator=(const survey&) = delete;
  ~survey();

  /// Readable when read() has more to do.
  int pipe() const { return pipe_.get(); }
  /// Nothing until it is done, and then as many hashes as one message holds.
  result<std::optional<std::vector<std::string>>> read();

private:
  pid_t child_;
  os::descriptor pipe_;
  protocol::frame_reader<protocol::to_daemon> frames_;
};

} // namespace aloft::agent
