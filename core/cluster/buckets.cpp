#include "core/cluster/buckets.hpp"

#include "core/json/codec.hpp"

namespace aloft {

ALOFT_JSON_CODEC(bucket_use);

bool bucket_use::operator==(const bucket_use& other) const {
  const auto all = [](const bucket_use& one) {
    return std::tie(one.target, one.place, one.place.login, one.path, one.is_copy, one.is_read_only,
                    one.rights, one.options);
  };
  return all(*this) == all(other);
}

std::vector<bucket_use> lasting_mounts(std::vector<bucket_use> earlier,
                                       const std::vector<bucket_use>& later) {
  for (const auto& one : later) {
    if (one.is_copy)
      continue;
    std::erase_if(earlier, [&](const bucket_use& old) { return old.target == one.target; });
    earlier.push_back(one);
  }
  return earlier;
}

} // namespace aloft
