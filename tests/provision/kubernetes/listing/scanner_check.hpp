#pragma once

#include <random>
#include <string>

#include "provision/kubernetes/listing/scanner.hpp"

/// Random JSON, and what a scanner makes of it. It needs only the standard library, so that it can be built
/// for another processor.
namespace aloft::test {

class dice {
public:
  explicit dice(unsigned seed) : engine_{seed} {}

  size_t below(size_t limit) { return engine_() % limit; }

  std::string one_of(std::initializer_list<std::string_view> choices) {
    return std::string{choices.begin()[below(choices.size())]};
  }

  std::string space() {
    return below(4) != 0 ? "" : below(20) == 0 ? std::string(below(150), ' ') : one_of({" ", "\n", "\r\n\t"});
  }

  /// With its quotes, and with all that could be taken for structure.
  std::string text() {
    std::string json = "\"";
    for (size_t n = below(10) == 0 ? below(60) : below(5); n > 0; --n)
      json += one_of({"a", "items", "\\\"", "\\\\", "\\\\\\\\", "\\n", "\\/", "\\u00e9", "{", "}", "[", "]",
                      ",", ":", " ", "é", "€", "😀", "\x7f"});
    return json + '"';
  }

  std::string value(int depth) {
    const size_t choice = below(depth > 0 ? 8 : 3);
    if (choice == 0)
      return one_of({"true", "false", "null", "0", "-12", "3.25", "1e9", "-0.5E-3", "{}", "[]"});
    return choice < 3 ? text() : container(choice > 3, depth - 1);
  }

  std::string container(bool is_object, int depth) {
    std::string json = (is_object ? "{" : "[") + space();
    for (size_t n = below(4); n > 0; --n) {
      if (is_object)
        json.append(text()).append(space()).append(":").append(space());
      json.append(value(depth)).append(space());
      json += n > 1 ? "," + space() : "";
    }
    return json + (is_object ? '}' : ']');
  }

  /// With a byte changed, added or taken out.
  std::string damage(std::string json) {
    constexpr std::string_view likely = "{}[]\",:\\ \n0e.-tu";
    const size_t at = below(json.size());
    const char byte = below(4) == 0 ? static_cast<char>(below(256)) : likely[below(likely.size())];
    const size_t how = below(3);
    return json.replace(at, how == 0 ? 0 : 1, how == 1 ? 0 : 1, byte);
  }

private:
  std::mt19937 engine_;
};

/// The brackets that it reports and the fault that it finds, when it is given `step` bytes at a time.
inline std::string scan_trace(kubernetes::scan::function scanner, std::string_view json, size_t step) {
  kubernetes::scan::state progress{.reported_depth = 3};
  std::vector<kubernetes::scan::bracket> brackets(step);
  std::string trace;
  for (size_t start = 0; start < json.size(); start += step) {
    const auto found = scanner(progress, json.substr(start, step), brackets.data());
    for (size_t i = 0; i < found.brackets && brackets[i].offset() < found.fault.value_or(step); ++i)
      trace += std::to_string(start + brackets[i].offset()) + (brackets[i].opens() ? '+' : '-') +
               std::to_string(brackets[i].depth()) + ' ';
    if (found.fault)
      return trace + "fault at " + std::to_string(start + *found.fault);
  }
  return trace;
}

/// A text on which some scanner, or some size of slices, disagrees with the portable one; empty if there is
/// none.
inline std::string find_disagreement(unsigned seed) {
  static const auto all = kubernetes::scan::implementations();
  dice random{seed};
  std::string json;
  // Some fill several slices.
  for (size_t n = seed % 16 < 2 ? 40 : 1; n > 0; --n)
    json += random.container(true, 7);
  if (seed % 2 == 0)
    json = random.damage(json);
  const auto expected = scan_trace(all.back().run, json, kubernetes::scan::slice_bytes);
  for (const auto& each : all)
    for (const size_t step : {1 + random.below(64), 65 + random.below(200), kubernetes::scan::slice_bytes})
      if (scan_trace(each.run, json, step) != expected)
        return std::string{each.name} + " in steps of " + std::to_string(step) + ": " + json;
  return {};
}

} // namespace aloft::test
