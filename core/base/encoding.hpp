#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace aloft {

std::string to_hex(std::string_view bytes);

std::string to_base64(std::string_view bytes);
/// Skips white space, and does not insist on padding.
std::optional<std::string> from_base64(std::string_view text);

/// One segment of a URL's path, or one name or value of its query.
std::string percent_encode(std::string_view text);
std::optional<std::string> percent_decode(std::string_view text);

} // namespace aloft
