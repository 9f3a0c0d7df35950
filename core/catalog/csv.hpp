#pragma once

#include <deque>
#include <span>
#include <vector>

#include "core/base/failure.hpp"
#include "core/yaml/source.hpp"

namespace aloft {

/// Reads RFC 4180, with any line ending, and with commas, semicolons or tabs between its fields. It skips a
/// byte order mark, spaces around fields, and rows that are all empty.
class csv_reader {
public:
  /// `file` must outlive it.
  explicit csv_reader(const source_file& file);

  /// The next row's fields, which last as long as the reader; none at the end. The span lasts until the next
  /// call.
  result<std::span<const std::string_view>> next();

  /// `file:line: message`, for the last row.
  std::string located(std::string_view message) const;

private:
  bool ends_field(char c) const;
  void skip_blanks();
  result<std::string_view> read_field();
  result<std::string_view> read_quoted();

  const source_file& file_;
  std::string_view rest_;
  char separator_ = ',';
  size_t row_start_ = 0;
  std::vector<std::string_view> fields_;
  /// Those that had doubled quotes.
  std::deque<std::string> unescaped_;
};

} // namespace aloft
