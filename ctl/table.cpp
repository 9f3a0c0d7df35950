#include "ctl/table.hpp"

#include <algorithm>
#include <array>
#include <unistd.h>

#include <fmt/core.h>

#include "core/base/ensure.hpp"
#include "core/base/text.hpp"

namespace aloft::ctl {
namespace {

size_t count_characters(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; }));
}

colour colour_of_state(std::string_view state) {
  if (state == "up" || state == "succeeded" || state == "ok")
    return colour::green;
  if (state.starts_with("failed") || state == "unreachable" || state == "degraded")
    return colour::red;
  if (state == "cancelled" || state == "stopped")
    return colour::dim;
  return state == "running" ? colour::cyan : colour::yellow;
}

} // namespace

table::table(std::vector<column> columns) : columns_{std::move(columns)} {
  for (const auto& each : columns_)
    cells_.emplace_back(each.title);
}

void table::add_row(std::initializer_list<std::string_view> cells) {
  ensure(cells.size() == columns_.size(), "a row has a cell for each column");
  auto own = columns_.begin();
  for (const auto cell : cells) {
    const bool hidden = own->shown == column::never;
    cells_.push_back(hidden || cell.empty() ? "-" : printable(cell));
    if (own->shown == column::if_filled && !cell.empty())
      own->shown = column::always;
    ++own;
  }
}

std::string table::render(bool with_colour) const {
  const size_t count = columns_.size();
  std::vector<size_t> widths(count);
  for (size_t i = 0; i < cells_.size(); ++i)
    widths[i % count] = std::max(widths[i % count], count_characters(cells_[i]));

  std::string out;
  for (size_t row = 0; row < cells_.size(); row += count) {
    size_t padding = 0;
    for (size_t i = 0; i < count; ++i) {
      if (columns_[i].shown != column::always)
        continue;
      const auto& cell = cells_[row + i];
      out.append(padding, ' ');
      if (with_colour && (row == 0 || columns_[i].title == "STATE"))
        out += painted(cell, row == 0 ? colour::bold : colour_of_state(cell));
      else
        out += cell;
      padding = widths[i] - count_characters(cell) + 2;
    }
    out += '\n';
  }
  return out;
}

void table::print() const {
  ctl::print(render(shows_colour(STDOUT_FILENO)));
}

table::column optional_column(std::string_view title, bool wanted) {
  return {title, wanted ? table::column::always : table::column::never};
}

std::string format_duration(duration length) {
  length = std::max(length, duration::zero());
  if (length < 1min)
    return fmt::format("{}s", length / 1s);
  if (length < 1h)
    return fmt::format("{}m {}s", length / 1min, length % 1min / 1s);
  if (length < 24h)
    return fmt::format("{}h {}m", length / 1h, length % 1h / 1min);
  return fmt::format("{}d {}h", length / 24h, length % 24h / 1h);
}

std::string format_age(timestamp then, timestamp now) {
  const auto length = format_duration(now - then);
  return length.substr(0, length.find(' ')) + " ago";
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024)
    return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  auto size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < units.size(); ++unit)
    size /= 1024;
  return fmt::format("{:.1f} {}", size, units[unit]);
}

} // namespace aloft::ctl
