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
  if (state == "up" || state == "succeeded" || state == "ok" || state == "ready")
    return colour::green;
  if (state.starts_with("failed") || state == "unreachable" || state == "degraded" || state == "not_ready")
    return colour::red;
  if (state == "cancelled" || state == "stopped")
    return colour::dim;
  return state == "running" || state == "in_use" ? colour::cyan : colour::yellow;
}

} // namespace

table::table(std::vector<column> columns) : columns_{std::move(columns)}, widths_(columns_.size()) {
  for (size_t i = 0; i < columns_.size(); ++i)
    add_cell(i, columns_[i].title);
}

void table::add_cell(size_t position, std::string_view text) {
  if (columns_[position].shown == column::never)
    return;
  const size_t start = cells_.size();
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    cells_ += text;
  else
    cells_ += printable(text);
  widths_[position] = std::max(widths_[position], count_characters(std::string_view{cells_}.substr(start)));
  cells_ += '\n';
}

void table::add_row(std::initializer_list<std::string_view> cells) {
  ensure(cells.size() == columns_.size(), "a row has a cell for each column");
  for (size_t i = 0; const auto cell : cells) {
    if (columns_[i].shown == column::if_filled && !cell.empty())
      columns_[i].shown = column::always;
    add_cell(i++, cell.empty() ? "-" : cell);
  }
}

std::string table::render(bool with_colour) const {
  std::string out;
  out.reserve(2 * cells_.size());
  for (std::string_view rest = cells_; !rest.empty(); out += '\n') {
    const bool is_title = out.empty();
    size_t padding = 0;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].shown == column::never)
        continue;
      const auto cell = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(cell.size() + 1);
      if (columns_[i].shown == column::if_filled)
        continue;
      out.append(padding, ' ');
      if (with_colour && (is_title || columns_[i].title == "STATE"))
        out += painted(cell, is_title ? colour::bold : colour_of_state(cell));
      else
        out += cell;
      padding = widths_[i] - count_characters(cell) + 2;
    }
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
