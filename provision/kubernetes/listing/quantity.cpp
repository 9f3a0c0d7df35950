#include "provision/kubernetes/listing/quantity.hpp"

#include <algorithm>
#include <limits>
#include <string>

#include "core/base/text.hpp"

namespace aloft::kubernetes {
namespace {

constexpr auto largest = std::numeric_limits<std::int64_t>::max();

struct multiplier {
  std::int64_t power_of_ten = 0;
  size_t power_of_1024 = 0;
};

/// Removes a sign, and says whether it was a minus.
bool take_sign(std::string_view& text) {
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative || text.starts_with('+') ? 1 : 0);
  return is_negative;
}

std::string_view take_digits(std::string_view& text) {
  const auto digits =
      text.substr(0, static_cast<size_t>(std::ranges::find_if_not(text, is_digit) - text.begin()));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<multiplier> read_suffix(std::string_view suffix) {
  constexpr std::string_view decimal = "num kMGTPE";
  constexpr std::string_view binary = "KMGTPE";
  if (suffix.empty())
    return multiplier{};
  if (suffix.size() == 1 && suffix != " " && decimal.contains(suffix))
    return multiplier{3 * static_cast<std::int64_t>(decimal.find(suffix)) - 9};
  if (suffix.size() == 2 && suffix[1] == 'i' && binary.contains(suffix[0]))
    return multiplier{0, binary.find(suffix[0]) + 1};
  if (suffix[0] != 'e' && suffix[0] != 'E')
    return std::nullopt;
  suffix.remove_prefix(1);
  const bool is_negative = take_sign(suffix);
  const auto exponent = parse_number<std::uint32_t>(suffix);
  if (!exponent)
    return std::nullopt;
  return multiplier{is_negative ? -std::int64_t{*exponent} : std::int64_t{*exponent}};
}

void multiply_by_1024(std::string& digits) {
  int carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    carry += (*digit - '0') * 1024;
    *digit = static_cast<char>('0' + carry % 10);
    carry /= 10;
  }
  digits.insert(0, std::to_string(carry));
}

/// `digits` times ten to that power, rounded up.
std::int64_t scaled(std::string_view digits, std::int64_t power_of_ten) {
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  const auto whole_digits = std::ssize(digits) + power_of_ten;
  if (digits.empty() || whole_digits <= 0)
    return digits.empty() ? 0 : 1;
  if (whole_digits > 19)
    return largest;
  const auto size = static_cast<size_t>(whole_digits);
  std::uint64_t value = 0;
  for (size_t i = 0; i < size; ++i)
    value = value * 10 + (i < digits.size() ? static_cast<unsigned>(digits[i] - '0') : 0);
  if (digits.find_first_not_of('0', size) != std::string_view::npos)
    ++value;
  return static_cast<std::int64_t>(std::min<std::uint64_t>(value, largest));
}

} // namespace

std::optional<std::int64_t> parse_quantity(std::string_view text, quantity_unit unit) {
  const bool is_negative = take_sign(text);
  std::string digits{take_digits(text)};
  std::string_view decimals;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    decimals = take_digits(text);
    digits += decimals;
  }
  const auto suffix = read_suffix(text);
  if (digits.empty() || !suffix)
    return std::nullopt;
  for (size_t i = 0; i < suffix->power_of_1024; ++i)
    multiply_by_1024(digits);
  const auto size = scaled(digits, suffix->power_of_ten - std::ssize(decimals) + static_cast<int>(unit));
  return is_negative ? -size : size;
}

std::int64_t capped_sum(std::int64_t a, std::int64_t b) {
  return a > largest - b ? largest : a + b;
}

} // namespace aloft::kubernetes
