#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/failure.hpp"

/// YAML as a tree of typed values, each of which knows where it was written.
namespace aloft::yaml {

struct position {
  /// A file's name, or a flag.
  std::shared_ptr<const std::string> source;
  /// From 1; 0 if the source has no lines.
  int line = 0;
  int column = 0;

  /// A whole file, or a flag.
  static position of(std::string_view source);
};

/// `train.yaml:4:3: message`, or `--gpus: message`.
std::string located(const position& at, std::string_view message);

/// An ec::invalid whose message starts with the position.
std::unexpected<failure> refuse(const position& at, std::string_view message, std::string hint = {});

enum class kind : std::uint8_t { null, boolean, integer, real, string, list, map };

struct member;

struct node {
  kind type = kind::null;
  /// Set if it names a required variable that has no value, so that it cannot be judged.
  bool incomplete = false;
  /// A scalar as Python prints it, which is what SkyPilot's tasks see: `yes` is `True`, `010` is `8`.
  std::string text;
  /// Its spelling, if that is not `text`.
  std::string written;
  /// A number's value; 1 for true.
  double number = 0;
  std::vector<node> items;
  /// In the order of the file, each key once.
  std::vector<member> members;
  position at;

  bool is(kind wanted) const { return type == wanted; }
  explicit operator bool() const { return type != kind::null; }

  /// Null if there is no such key, or if this is no map.
  const node& operator[](std::string_view key) const;
  const member* find(std::string_view key) const;
  /// Adds or replaces a member. A null becomes a map.
  void set(member entry);
  void erase(std::string_view key);

  /// These yield nothing for a null. The type must have been checked.
  std::optional<std::string> string() const;
  std::optional<bool> boolean() const;
  std::optional<int> integer() const;
  std::optional<double> real() const;

  /// A list's items, a scalar alone, or nothing for a null.
  std::vector<node> as_list() const;
  std::vector<std::string> strings() const;

  /// Quoted for a message: as it was written, and so with no secret substituted into it.
  std::string shown() const;
};

struct member {
  /// Always a string: the key as it was spelt.
  node key;
  node value;
};

node string_node(std::string text, position at);

/// An unquoted scalar, typed by the rules of YAML 1.1 as PyYAML applies them.
node plain_node(std::string text, position at);

/// Whether the values are the same, wherever they were written.
bool same_value(const node& a, const node& b);

/// Python's `str()` of any value.
std::string python_text(const node& value);

std::string json_text(const node& value);

} // namespace aloft::yaml
