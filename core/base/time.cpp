#include "core/base/time.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft {

namespace chrono = std::chrono;

std::string to_rfc3339(timestamp time) {
  const auto midnight = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date{midnight};
  const chrono::hh_mm_ss clock{time - midnight};
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, clock.hours().count(), clock.minutes().count(),
                     clock.seconds().count(), clock.subseconds().count());
}

namespace {

/// Whether `text` is `pattern` with a digit in place of each 0.
bool has_shape(std::string_view text, std::string_view pattern) {
  return std::ranges::equal(text, pattern, [](char c, char p) { return p == '0' ? is_digit(c) : c == p; });
}

/// Of digits that `has_shape` has checked. A long `status` reads thousands.
int number_at(std::string_view text, size_t start, size_t length = 2) {
  int number = 0;
  for (const char digit : text.substr(start, length))
    number = 10 * number + (digit - '0');
  return number;
}

} // namespace

std::optional<timestamp> parse_rfc3339(std::string_view text) {
  constexpr std::string_view whole_seconds = "0000-00-00T00:00:00";
  if (!has_shape(text.substr(0, whole_seconds.size()), whole_seconds))
    return std::nullopt;
  const auto date = chrono::year{number_at(text, 0, 4)} / number_at(text, 5) / number_at(text, 8);
  if (!date.ok())
    return std::nullopt;
  timestamp time = chrono::sys_days{date} + chrono::hours{number_at(text, 11)} +
                   chrono::minutes{number_at(text, 14)} + chrono::seconds{number_at(text, 17)};
  text.remove_prefix(whole_seconds.size());
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    for (duration unit = 100ms; !text.empty() && is_digit(text.front()); unit /= 10, text.remove_prefix(1))
      time += unit * (text.front() - '0');
  }
  if (text == "Z")
    return time;
  if (!has_shape(text, "+00:00") && !has_shape(text, "-00:00"))
    return std::nullopt;
  const auto offset = chrono::hours{number_at(text, 1)} + chrono::minutes{number_at(text, 4)};
  return text.front() == '+' ? time - offset : time + offset;
}

duration backoff(int failures, duration first, duration longest) {
  return std::min(longest, first * (1 << std::clamp(failures - 1, 0, 20)));
}

} // namespace aloft
