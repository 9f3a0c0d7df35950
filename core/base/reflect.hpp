#pragma once

#include <optional>
#include <string_view>

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <boost/describe/enumerators.hpp>
#include <boost/mp11/algorithm.hpp>

/// Lists a struct's fields for the codecs. Their names are their keys in the API and in stored
/// records, so renaming one is a change of format.
#define ALOFT_FIELDS(type, ...) BOOST_DESCRIBE_STRUCT(type, (), (__VA_ARGS__))

/// Defines an enum class whose enumerators are written by name.
#define ALOFT_ENUM(type, ...) BOOST_DEFINE_ENUM_CLASS(type, __VA_ARGS__)

namespace aloft {

template <class Enum>
concept named_enum = boost::describe::has_describe_enumerators<Enum>::value;

template <named_enum Enum>
constexpr std::string_view name_of(Enum value) {
  std::string_view name;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Enum>>([&](auto enumerator) {
    if (enumerator.value == value)
      name = enumerator.name;
  });
  return name;
}

template <named_enum Enum>
constexpr std::optional<Enum> enumerator_named(std::string_view name) {
  std::optional<Enum> value;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Enum>>([&](auto enumerator) {
    if (enumerator.name == name)
      value = enumerator.value;
  });
  return value;
}

} // namespace aloft
