#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace aloft {

/// A text that identifies one kind of thing, and converts to no other kind's.
template <class Tag>
struct id {
  std::string text;

  auto operator<=>(const id&) const = default;
};

/// Never used twice, unlike a cluster's name. Lower-case letters and digits.
using cluster_id = id<struct cluster_tag>;
/// Chosen by the client, so that a resent request takes effect once.
using request_id = id<struct request_tag>;
/// Marks the objects of one attempt to create nodes. Lower-case letters, digits and `-`.
using create_token = id<struct token_tag>;
/// Counts from 1 in each cluster.
using job_id = std::int64_t;

} // namespace aloft
