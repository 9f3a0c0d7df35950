// The implicit types of YAML 1.1. yaml-cpp leaves every scalar as text.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/yaml/node.hpp"

namespace aloft::yaml {
namespace {

/// `yes`, `Yes` or `YES`, but not `yEs`.
bool spells(std::string_view text, std::string_view word) {
  return equals_ignoring_case(text, word) && (text.substr(1) == word.substr(1) || text == to_upper(word));
}

bool is_digits(std::string_view text) {
  return text.find_first_not_of("0123456789_") == std::string_view::npos;
}

std::string without_underscores(std::string_view text) {
  std::string out{text};
  std::erase(out, '_');
  return out;
}

std::optional<std::uint64_t> in_base(std::string_view text, int base) {
  const auto digits = without_underscores(text);
  const auto* last = digits.data() + digits.size();
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), last, value, base);
  return error == std::errc{} && end == last ? std::optional{value} : std::nullopt;
}

/// `1:30` is 90.
std::optional<std::uint64_t> in_base_sixty(std::string_view text) {
  const auto parts = split(text, ':');
  auto value = in_base(parts.front(), 10);
  for (size_t i = 1; value && i < parts.size(); ++i) {
    const auto digit = parse_number<unsigned>(parts[i]);
    if (!digit || *digit > 59 || parts[i].size() > 2 || *value > std::uint64_t{1} << 57)
      return std::nullopt;
    value = *value * 60 + *digit;
  }
  return value;
}

/// In decimal, which may be of any length.
std::optional<std::string> whole_number(std::string_view text) {
  if (text.empty() || !is_digit(text.front()))
    return std::nullopt;
  if (text.front() != '0' && is_digits(text))
    return without_underscores(text);
  const auto value = text.starts_with("0x")   ? in_base(text.substr(2), 16)
                     : text.starts_with("0b") ? in_base(text.substr(2), 2)
                     : text.starts_with('0')  ? in_base(text, 8)
                                              : in_base_sixty(text);
  return value ? std::optional{std::to_string(*value)} : std::nullopt;
}

/// A float needs a point, and its exponent a sign.
std::optional<double> real_number(std::string_view text, bool has_sign) {
  if (text.starts_with('.') && spells(text.substr(1), "inf"))
    return std::numeric_limits<double>::infinity();
  if (!has_sign && (text == ".nan" || text == ".NaN" || text == ".NAN"))
    return std::numeric_limits<double>::quiet_NaN();
  const auto point = text.find('.');
  if (point == std::string_view::npos)
    return std::nullopt;
  const auto whole = text.substr(0, point);
  const auto rest = text.substr(point + 1);
  const auto fraction = rest.substr(0, rest.find_first_of("eE"));
  const auto exponent = rest.substr(fraction.size());
  const auto lead = whole.empty() && !has_sign ? fraction : whole;
  if (lead.empty() || !is_digit(lead.front()) || !is_digits(fraction))
    return std::nullopt;
  if (whole.contains(':')) {
    const auto value = exponent.empty() ? in_base_sixty(whole) : std::nullopt;
    return value ? parse_number<double>(fmt::format("{}.{}", *value, without_underscores(fraction)))
                 : std::nullopt;
  }
  const bool exponent_fits = exponent.size() > 2 && (exponent[1] == '+' || exponent[1] == '-');
  if (!is_digits(whole) || (!exponent.empty() && (!exponent_fits || exponent.contains('_'))))
    return std::nullopt;
  return parse_number<double>(without_underscores(text));
}

std::string python_float(double value) {
  // fmt turns to an exponent at the same magnitudes as Python.
  auto text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

} // namespace

node plain_node(std::string text, position at) {
  auto out = string_node(std::move(text), std::move(at));
  const std::string_view spelling = out.text;
  const auto become = [&](kind type, std::string printed, double number) {
    out.written = std::exchange(out.text, std::move(printed));
    out.type = type;
    out.number = number;
  };
  const bool negative = spelling.starts_with('-');
  const bool has_sign = negative || spelling.starts_with('+');
  const auto magnitude = spelling.substr(has_sign ? 1 : 0);

  if (spelling.empty() || spelling == "~" || spells(spelling, "null")) {
    become(kind::null, "", 0);
  } else if (spells(spelling, "true") || spells(spelling, "yes") || spells(spelling, "on")) {
    become(kind::boolean, "True", 1);
  } else if (spells(spelling, "false") || spells(spelling, "no") || spells(spelling, "off")) {
    become(kind::boolean, "False", 0);
  } else if (const auto digits = whole_number(magnitude)) {
    const double value = parse_number<double>(*digits).value_or(std::numeric_limits<double>::max());
    become(kind::integer, negative && value != 0 ? '-' + *digits : *digits, negative ? -value : value);
  } else if (const auto real = real_number(magnitude, has_sign)) {
    const double value = negative ? -*real : *real;
    become(kind::real, python_float(value), value);
  }
  return out;
}

} // namespace aloft::yaml
