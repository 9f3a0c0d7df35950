#include "core/catalog/csv.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/base/text.hpp"

namespace aloft {
namespace {

/// A spreadsheet chooses it by the locale. No title holds any of them.
char separator_of(std::string_view text) {
  const auto first = text.find_first_of(",;\t", text.find_first_not_of(" \t\r\n"));
  return first == std::string_view::npos ? ',' : text[first];
}

} // namespace

csv_reader::csv_reader(const source_file& file) : file_{file}, rest_{file.text} {
  if (rest_.starts_with("\xef\xbb\xbf"))
    rest_.remove_prefix(3);
  separator_ = separator_of(rest_);
}

bool csv_reader::ends_field(char c) const {
  return c == separator_ || c == '\n' || c == '\r';
}

void csv_reader::skip_blanks() {
  while (rest_.starts_with(' ') || (rest_.starts_with('\t') && separator_ != '\t'))
    rest_.remove_prefix(1);
}

result<std::span<const std::string_view>> csv_reader::next() {
  if (file_.text.starts_with("\xff\xfe") || file_.text.starts_with("\xfe\xff"))
    return fail(ec::invalid, located("the file is in UTF-16"), "save it as CSV in UTF-8");
  while (!rest_.empty()) {
    row_start_ = file_.text.size() - rest_.size();
    fields_.clear();
    for (bool has_more = true; has_more;) {
      ALOFT_LET(field, read_field());
      fields_.push_back(field);
      has_more = rest_.starts_with(separator_);
      rest_.remove_prefix(rest_.empty() ? 0 : 1);
    }
    if (!std::ranges::all_of(fields_, &std::string_view::empty))
      return fields_;
  }
  return {};
}

std::string csv_reader::located(std::string_view message) const {
  const auto before = std::string_view{file_.text}.substr(0, row_start_);
  const auto lines = std::ranges::count(before, before.contains('\n') ? '\n' : '\r');
  return fmt::format("{}:{}: {}", printable(file_.name), lines + 1, message);
}

result<std::string_view> csv_reader::read_field() {
  skip_blanks();
  if (rest_.starts_with('"'))
    return read_quoted();
  const std::string_view field{rest_.begin(),
                               std::ranges::find_if(rest_, [this](char c) { return ends_field(c); })};
  rest_.remove_prefix(field.size());
  return trim(field);
}

result<std::string_view> csv_reader::read_quoted() {
  size_t end = rest_.find('"', 1);
  while (end != std::string_view::npos && rest_.substr(end).starts_with("\"\""))
    end = rest_.find('"', end + 2);
  if (end == std::string_view::npos)
    return fail(ec::invalid, located("a quote is never closed"));
  const auto field = trim(rest_.substr(1, end - 1));
  rest_.remove_prefix(end + 1);
  skip_blanks();
  if (!rest_.empty() && !ends_field(rest_.front()))
    return fail(ec::invalid, located("a quoted field is not followed by a comma"));
  if (!field.contains('"'))
    return field;
  auto& plain = unescaped_.emplace_back();
  for (size_t i = 0; i < field.size(); i += field[i] == '"' ? 2 : 1)
    plain += field[i];
  return plain;
}

} // namespace aloft
