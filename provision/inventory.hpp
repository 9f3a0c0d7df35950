#pragma once

#include "core/api/sightings.hpp"
#include "core/base/text.hpp"
#include "provision/provider.hpp"

namespace aloft {

/// What an account of fixed machines has, and who uses it. Its calls are as a provider's. Several accounts
/// make one answer, so a call soon gives up on a server that is silent.
class inventory {
public:
  virtual ~inventory() = default;

  virtual awaitable<result<api::gpu_report>> accelerators(std::shared_ptr<const config> settings) = 0;

  /// Every daemon's clusters, with no `user`.
  virtual awaitable<result<api::sighting_report>> clusters() { co_return api::sighting_report{}; }
};

inline api::silent_context as_silent(std::string context, const failure& why) {
  // Whoever shows it names the context already.
  const auto prefix = "context " + quote(context) + ": ";
  return {std::move(context), why.message.substr(why.message.starts_with(prefix) ? prefix.size() : 0),
          unless_empty(why.hint)};
}

} // namespace aloft
