#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <boost/describe/members.hpp>
#include <boost/pfr/tuple_size.hpp>
#include <fmt/core.h>
#include <simdjson.h>

#include "core/base/ids.hpp"
#include "core/base/text.hpp"
#include "core/base/time.hpp"
#include "core/json/json.hpp"

/// Instantiates to_json and from_json for a type. Use it in namespace aloft.
#define ALOFT_JSON_CODEC(...)                       \
  template std::string to_json(const __VA_ARGS__&); \
  template result<__VA_ARGS__> from_json(std::string_view, unknown_keys)

namespace aloft::json_detail {

template <class T, template <class...> class Template>
constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T, class Visitor>
void for_each_field(Visitor visit) {
  using fields = boost::describe::describe_members<T, boost::describe::mod_public>;
  static_assert(boost::mp11::mp_size<fields>::value == boost::pfr::tuple_size_v<T>,
                "ALOFT_FIELDS must list every field, or the missing ones would be lost");
  boost::mp11::mp_for_each<fields>(visit);
}

/// A field whose key is a keyword of C++, such as `namespace`, is named with a final underscore.
constexpr std::string_view key_of(std::string_view field) {
  return field.ends_with('_') ? field.substr(0, field.size() - 1) : field;
}

/// Closes a list or an object whose every item was followed by a comma.
inline void close(std::string& out, char bracket) {
  if (out.back() == ',')
    out.pop_back();
  out += bracket;
}

template <class T>
[[gnu::noinline]] void write(std::string& out, const T& value);

template <class T>
[[gnu::noinline]] void write_member(std::string& out, std::string_view key, const T& value) {
  append_json_string(out, key);
  out += ':';
  write(out, value);
  out += ',';
}

template <class T>
void write(std::string& out, const T& value) {
  if constexpr (std::same_as<T, std::string>) {
    append_json_string(out, value);
  } else if constexpr (std::same_as<T, raw_json>) {
    out += value.text;
  } else if constexpr (std::floating_point<T>) {
    out += std::isfinite(value) ? fmt::format("{}", value) : "null";
  } else if constexpr (std::integral<T>) {
    out += fmt::format("{}", value);
  } else if constexpr (named_enum<T>) {
    append_json_string(out, name_of(value));
  } else if constexpr (std::same_as<T, timestamp>) {
    append_json_string(out, to_rfc3339(value));
  } else if constexpr (std::same_as<T, std::chrono::seconds>) {
    write(out, value.count());
  } else if constexpr (is_a<T, id>) {
    write(out, value.text);
  } else if constexpr (is_a<T, std::optional>) {
    value ? write(out, *value) : write(out, raw_json{});
  } else if constexpr (is_a<T, std::vector>) {
    out += '[';
    for (const auto& item : value) {
      write(out, item);
      out += ',';
    }
    close(out, ']');
  } else {
    out += '{';
    if constexpr (is_a<T, std::map>) {
      for (const auto& [key, item] : value)
        write_member(out, key, item);
    } else {
      for_each_field<T>([&](auto field) { write_member(out, key_of(field.name), value.*field.pointer); });
    }
    close(out, '}');
  }
}

class reader {
public:
  explicit reader(unknown_keys policy) : policy_{policy} {}

  template <class T>
  [[gnu::noinline]] bool read(simdjson::dom::element from, T& value) {
    if constexpr (std::same_as<T, std::string>) {
      std::string_view text;
      if (from.get(text) != simdjson::SUCCESS)
        return refuse("must be a string");
      // Only that byte can begin an escape.
      if (text.contains('\xee'))
        value = json_string_bytes(text);
      else
        value.assign(text);
      return true;
    } else if constexpr (std::same_as<T, raw_json>) {
      value.text = simdjson::minify(from);
      return true;
    } else if constexpr (std::same_as<T, bool>) {
      return from.get(value) == simdjson::SUCCESS || refuse("must be true or false");
    } else if constexpr (std::floating_point<T>) {
      return from.get(value) == simdjson::SUCCESS || refuse("must be a number");
    } else if constexpr (std::integral<T>) {
      std::int64_t number = 0;
      if (from.get(number) != simdjson::SUCCESS || !std::in_range<T>(number))
        return refuse("must be a whole number in range");
      value = static_cast<T>(number);
      return true;
    } else if constexpr (named_enum<T>) {
      return read_text(from, value, enumerator_named<T>, "is not a known value");
    } else if constexpr (std::same_as<T, timestamp>) {
      return read_text(from, value, parse_rfc3339, "must be an RFC 3339 time");
    } else if constexpr (std::same_as<T, std::chrono::seconds>) {
      std::int64_t count = 0;
      const bool ok = read(from, count);
      value = T{count};
      return ok;
    } else if constexpr (is_a<T, id>) {
      return read(from, value.text);
    } else if constexpr (is_a<T, std::optional>) {
      value.reset();
      return from.is_null() || read(from, value.emplace());
    } else if constexpr (is_a<T, std::vector>) {
      return read_list(from, value);
    } else {
      return read_object(from, value);
    }
  }

  std::string problem() const {
    return fmt::format("{} {}", path_.empty() ? "the JSON value" : path_, problem_);
  }

private:
  bool refuse(std::string_view problem) {
    problem_ = problem;
    return false;
  }

  /// Notes, on the way out, where the problem lies.
  [[gnu::noinline]] bool under(std::string_view key) {
    path_ = printable(key) + (path_.empty() ? "" : "." + path_);
    return false;
  }

  template <class T, class Parser>
  bool read_text(simdjson::dom::element from, T& value, Parser parse, std::string_view problem) {
    std::string_view text;
    const auto parsed = from.get(text) == simdjson::SUCCESS ? parse(text) : std::nullopt;
    if (!parsed)
      return refuse(problem);
    value = *parsed;
    return true;
  }

  template <class T>
  bool read_list(simdjson::dom::element from, std::vector<T>& items) {
    simdjson::dom::array array;
    if (from.get(array) != simdjson::SUCCESS)
      return refuse("must be a list");
    items.clear();
    items.reserve(array.size());
    for (const auto item : array)
      if (!read(item, items.emplace_back()))
        return under(std::to_string(items.size() - 1));
    return true;
  }

  template <class T>
  bool read_object(simdjson::dom::element from, T& value) {
    simdjson::dom::object object;
    if (from.get(object) != simdjson::SUCCESS)
      return refuse("must be an object");
    for (const auto member : object)
      if (!read_member(member, value))
        return under(member.key);
    return true;
  }

  template <class T>
  bool read_member(simdjson::dom::key_value_pair member, T& value) {
    if constexpr (is_a<T, std::map>) {
      return read(member.value, value[json_string_bytes(member.key)]);
    } else {
      std::optional<bool> ok;
      for_each_field<T>([&](auto field) {
        constexpr std::string_view name = key_of(decltype(field)::name);
        if (member.key == name)
          ok = read(member.value, value.*field.pointer);
      });
      return ok ? *ok : policy_ == unknown_keys::ignore || refuse("is not a known key");
    }
  }

  unknown_keys policy_;
  std::string path_;
  std::string_view problem_;
};

} // namespace aloft::json_detail

namespace aloft {

template <class T>
std::string to_json(const T& value) {
  std::string out;
  json_detail::write(out, value);
  return out;
}

template <class T>
result<T> from_json(std::string_view text, unknown_keys policy) {
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  if (const auto error = parser.parse(text.data(), text.size()).get(root))
    return fail(ec::invalid, fmt::format("not valid JSON: {}", simdjson::error_message(error)));
  T value{};
  json_detail::reader reader{policy};
  if (!reader.read(root, value))
    return fail(ec::invalid, reader.problem());
  return value;
}

} // namespace aloft
