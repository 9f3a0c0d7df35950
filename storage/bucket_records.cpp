#include "storage/bucket_records.hpp"

#include <fmt/core.h>

#include "core/base/encoding.hpp"
#include "core/json/codec.hpp"
#include "storage/reading.hpp"

namespace aloft {

ALOFT_JSON_CODEC(bucket_record);

namespace storage {
namespace {

std::string key_of(const bucket_place& place) {
  return fmt::format("bucket/{}/{}/{}", place.name, place.store, place.account);
}

} // namespace

std::string bucket_records::alias_of(const std::string& name) const {
  return "hidden-" + to_hex(key_.derive("bucket/" + name).substr(0, 8));
}

result<void> bucket_records::read_into(std::vector<bucket_record>& found, const std::string& prefix) const {
  ALOFT_LET(stored, read_all(db_, prefix));
  for (const auto& [rest, value] : stored) {
    ALOFT_LET(record, decode<bucket_record>(prefix + rest, value));
    if (record.alias.empty() || key_.unseal_field(record.place.name))
      found.push_back(std::move(record));
  }
  return {};
}

result<std::vector<bucket_record>> bucket_records::list(const std::string& name) const {
  std::vector<bucket_record> found;
  ALOFT_TRY(read_into(found, name.empty() ? "bucket/" : fmt::format("bucket/{}/", name)));
  if (!name.empty())
    ALOFT_TRY(read_into(found, fmt::format("bucket/{}/", alias_of(name))));
  return found;
}

result<std::optional<bucket_record>> bucket_records::find(const bucket_place& place) const {
  ALOFT_LET(namesakes, list(place.name));
  for (auto& one : namesakes)
    if (one.place == place)
      return std::move(one);
  return std::nullopt;
}

result<void> bucket_records::put(bucket_record record) const {
  if (!record.alias.empty())
    key_.seal_field(record.place.name);
  return db_.write({{key_of(record.shown_place()), to_json(record)}});
}

result<void> bucket_records::erase(const bucket_place& place) const {
  // A deletion writes its key too, which must not be the secret name.
  ALOFT_LET(known, find(place));
  return known ? db_.write({{key_of(known->shown_place()), std::nullopt}}) : result<void>{};
}

} // namespace storage
} // namespace aloft
