#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/time.hpp"
#include "ctl/console.hpp"

namespace aloft::ctl {

/// Aligned columns under a line of titles. An empty cell shows as `-`.
class table {
public:
  struct column {
    std::string_view title;
    enum { always, never, if_filled } shown = always;
  };

  explicit table(std::vector<column> columns);

  /// One cell for each column, hidden ones too. Cells are made printable.
  void add_row(std::initializer_list<std::string_view> cells);

  /// With colour, titles are bold and the column STATE is painted by its meaning.
  std::string render(bool with_colour) const;
  void print() const;

private:
  void add_cell(size_t position, std::string_view text);

  std::vector<column> columns_;
  std::vector<size_t> widths_;
  /// Row after row, starting with the titles, and a newline after each cell. One string, because thousands
  /// of small ones would be much of the time that `status` takes.
  std::string cells_;
};

/// Shown if `wanted`, else never.
table::column optional_column(std::string_view title, bool wanted);

/// `45s`, `3m 20s`, `2h 5m`, `4d 1h`.
std::string format_duration(duration length);
/// `45s ago`, `3m ago`.
std::string format_age(timestamp then, timestamp now);
/// `512 B`, `1.5 MiB`.
std::string format_size(std::uint64_t bytes);

} // namespace aloft::ctl
