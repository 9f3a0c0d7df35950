#include "core/api/submission.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft::api {

result<void> check_cluster_name(std::string_view name) {
  constexpr size_t longest = 200;
  const auto is_allowed = [](char c) { return is_letter_or_digit(c) || c == '-' || c == '_' || c == '.'; };
  if (!name.empty() && name.size() <= longest && is_letter(name.front()) && is_letter_or_digit(name.back()) &&
      std::ranges::all_of(name, is_allowed))
    return {};
  return fail(
      ec::invalid, fmt::format("{} cannot be the name of a cluster", quote(name.substr(0, longest))),
      fmt::format("use up to {} letters, digits, '-', '_' and '.'; start with a letter, and end with a "
                  "letter or a digit",
                  longest));
}

} // namespace aloft::api
