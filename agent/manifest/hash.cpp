#include "agent/manifest/hash.hpp"

#include <fmt/core.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"

namespace aloft::manifest {
namespace {

std::string spell(XXH128_hash_t hash) {
  XXH128_canonical_t big_endian{};
  XXH128_canonicalFromHash(&big_endian, hash);
  return to_hex({reinterpret_cast<const char*>(&big_endian), sizeof big_endian});
}

} // namespace

std::string hash_of(std::string_view bytes) {
  return spell(XXH3_128bits(bytes.data(), bytes.size()));
}

bool is_hash(std::string_view text) {
  // Counted, since a branch on random digits is mispredicted half the time.
  size_t digits = 0;
  for (const char c : text.substr(0, hash_length))
    digits += static_cast<size_t>(static_cast<unsigned char>(c - '0') < 10) +
              static_cast<size_t>(static_cast<unsigned char>(c - 'a') < 6);
  return text.size() == hash_length && digits == hash_length;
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
