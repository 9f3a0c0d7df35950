#pragma once

#include <string>
#include <string_view>

#include "core/base/failure.hpp"

/// JSON for the structs that list their fields with ALOFT_FIELDS. The definitions are heavy and live in
/// codec.hpp; one source file of each folder instantiates them for its types with ALOFT_JSON_CODEC.
///
/// Strings may hold any bytes: a byte that is not part of valid UTF-8 travels as U+EF00 plus its
/// value, and so does each byte of a real character from U+EF80 to U+EFFF.
namespace aloft {

/// A JSON value that passes through unread.
struct raw_json {
  std::string text = "null";

  bool operator==(const raw_json&) const = default;
};

enum class unknown_keys : bool { refuse, ignore };

template <class T>
std::string to_json(const T& value);

/// A missing key leaves its field's default.
template <class T>
result<T> from_json(std::string_view text, unknown_keys policy = unknown_keys::ignore);

/// Appends `bytes` as a JSON string, with its quotes.
void append_json_string(std::string& out, std::string_view bytes);
std::string json_string(std::string_view bytes);

/// The bytes that the contents of a JSON string stand for.
std::string json_string_bytes(std::string_view contents);

} // namespace aloft
