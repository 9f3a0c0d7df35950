#include "core/yaml/node.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "core/base/text.hpp"
#include "core/json/json.hpp"

namespace aloft::yaml {
namespace {

std::string python_repr(const node& value) {
  if (!value.is(kind::string))
    return python_text(value);
  const char mark = value.text.contains('\'') && !value.text.contains('"') ? '"' : '\'';
  std::string out{mark};
  for (const char c : value.text) {
    if (c == mark || c == '\\' || c == '\n' || c == '\t')
      out += '\\';
    out += c == '\n' ? 'n' : c == '\t' ? 't' : c;
  }
  return out + mark;
}

void append_json(std::string& out, const node& value) {
  switch (value.type) {
    case kind::null:
      out += "null";
      return;
    case kind::boolean:
      out += value.number != 0 ? "true" : "false";
      return;
    case kind::integer:
    case kind::real:
      // JSON has no infinity, and its readers refuse integers of more than 64 bits.
      if (value.is(kind::real) ? std::isfinite(value.number) : std::abs(value.number) < 0x1p63) {
        out += value.text;
        return;
      }
      [[fallthrough]];
    case kind::string:
      append_json_string(out, value.text);
      return;
    case kind::list:
      out += '[';
      for (const auto& item : value.items) {
        if (&item != &value.items.front())
          out += ',';
        append_json(out, item);
      }
      out += ']';
      return;
    case kind::map:
      out += '{';
      for (const auto& entry : value.members) {
        if (&entry != &value.members.front())
          out += ',';
        append_json_string(out, entry.key.text);
        out += ':';
        append_json(out, entry.value);
      }
      out += '}';
      return;
  }
}

} // namespace

position position::of(std::string_view source) {
  return {std::make_shared<const std::string>(source)};
}

std::string located(const position& at, std::string_view message) {
  if (!at.source || at.source->empty())
    return at.line == 0 ? std::string{message} : fmt::format("{}:{}: {}", at.line, at.column, message);
  // The lines of what a flag stands for are not the user's.
  if (at.line == 0 || at.source->starts_with("--"))
    return fmt::format("{}: {}", printable(*at.source), message);
  return fmt::format("{}:{}:{}: {}", printable(*at.source), at.line, at.column, message);
}

std::unexpected<failure> refuse(const position& at, std::string_view message, std::string hint) {
  return fail(ec::invalid, located(at, message), std::move(hint));
}

const member* node::find(std::string_view key) const {
  for (const auto& entry : members)
    if (entry.key.text == key)
      return &entry;
  return nullptr;
}

const node& node::operator[](std::string_view key) const {
  static const node absent;
  const auto* entry = find(key);
  return entry ? entry->value : absent;
}

void node::set(member entry) {
  type = kind::map;
  if (const auto* old = find(entry.key.text))
    members[static_cast<size_t>(old - members.data())] = std::move(entry);
  else
    members.push_back(std::move(entry));
}

void node::erase(std::string_view key) {
  std::erase_if(members, [&](const member& entry) { return entry.key.text == key; });
}

std::optional<std::string> node::string() const {
  return *this ? std::optional{text} : std::nullopt;
}

std::optional<bool> node::boolean() const {
  return *this ? std::optional{number != 0} : std::nullopt;
}

std::optional<int> node::integer() const {
  constexpr double most = std::numeric_limits<int>::max();
  return *this ? std::optional{static_cast<int>(std::clamp(number, -most, most))} : std::nullopt;
}

std::optional<double> node::real() const {
  return *this ? std::optional{number} : std::nullopt;
}

std::vector<node> node::as_list() const {
  return is(kind::list) || is(kind::null) ? items : std::vector<node>(1, *this);
}

std::vector<std::string> node::strings() const {
  std::vector<std::string> out;
  for (auto& item : as_list())
    out.push_back(std::move(item.text));
  return out;
}

std::string node::shown() const {
  constexpr size_t longest = 120;
  const auto& spelling = written.empty() ? text : written;
  return spelling.size() > longest ? quote(spelling.substr(0, longest) + "...") : quote(spelling);
}

node string_node(std::string text, position at) {
  node out;
  out.type = kind::string;
  out.text = std::move(text);
  out.at = std::move(at);
  return out;
}

bool same_value(const node& a, const node& b) {
  const auto same_member = [](const member& x, const member& y) {
    return x.key.text == y.key.text && same_value(x.value, y.value);
  };
  return a.type == b.type && a.text == b.text && std::ranges::equal(a.items, b.items, same_value) &&
         std::ranges::equal(a.members, b.members, same_member);
}

std::string python_text(const node& value) {
  std::vector<std::string> pieces;
  for (const auto& item : value.items)
    pieces.push_back(python_repr(item));
  for (const auto& [key, item] : value.members)
    pieces.push_back(python_repr(key) + ": " + python_repr(item));
  if (value.is(kind::list))
    return '[' + join(pieces, ", ") + ']';
  if (value.is(kind::map))
    return '{' + join(pieces, ", ") + '}';
  return value ? value.text : "None";
}

std::string json_text(const node& value) {
  std::string out;
  append_json(out, value);
  return out;
}

} // namespace aloft::yaml
