#include "core/base/concealment.hpp"

#include <algorithm>

#include "core/base/text.hpp"

namespace aloft {
namespace {

constexpr std::string_view stars = "***";

} // namespace

void add_secret(secret_parts& parts, std::string_view secret) {
  const auto goes_before = [](std::string_view a, std::string_view b) {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  };
  auto pieces = split(secret, '/');
  pieces.push_back(secret);
  for (const auto piece : pieces)
    if (const auto place = std::lower_bound(parts.begin(), parts.end(), piece, goes_before);
        !piece.empty() && (place == parts.end() || *place != piece))
      parts.emplace(place, piece);
}

bool holds_any(std::string_view text, const secret_parts& parts) {
  return std::ranges::any_of(
      parts, [&](const std::string& part) { return part.size() > stars.size() && text.contains(part); });
}

void conceal(std::string& text, const secret_parts& parts) {
  for (const auto& part : parts) {
    if (part.size() <= stars.size())
      return;
    replace_all(text, part, stars);
    replace_all(text, printable(part), stars);
  }
}

void conceal(std::vector<std::string>& texts, const secret_parts& parts) {
  for (auto& text : texts)
    conceal(text, parts);
}

void conceal(failure& why, const secret_parts& parts) {
  conceal(why.message, parts);
  conceal(why.hint, parts);
}

} // namespace aloft
