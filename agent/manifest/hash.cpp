#include "agent/manifest/hash.hpp"

#include <algorithm>

#include <fmt/core.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "core/base/text.hpp"

namespace aloft::manifest {
namespace {

std::string spell(XXH128_hash_t hash) {
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

} // namespace

std::string hash_of(std::string_view bytes) {
  return spell(XXH3_128bits(bytes.data(), bytes.size()));
}

bool is_hash(std::string_view text) {
  return text.size() == hash_length &&
         std::all_of(text.begin(), text.end(), [](char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); });
}

result<void> check_hash(std::string_view text) {
  if (is_hash(text))
    return {};
  return fail(ec::invalid, fmt::format("{} is not a hash", quote(text.substr(0, 2 * hash_length))),
              "a hash is 32 lower-case hex digits of XXH3-128");
}

struct hasher::state {
  XXH3_state_t xxh3;
};

hasher::hasher() : state_{std::make_unique<state>()} {
  XXH3_128bits_reset(&state_->xxh3);
}

hasher::~hasher() = default;

void hasher::add(std::string_view bytes) {
  XXH3_128bits_update(&state_->xxh3, bytes.data(), bytes.size());
}

std::string hasher::finish() {
  const auto hash = XXH3_128bits_digest(&state_->xxh3);
  XXH3_128bits_reset(&state_->xxh3);
  return spell(hash);
}

} // namespace aloft::manifest
