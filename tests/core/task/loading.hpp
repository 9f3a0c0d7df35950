#pragma once

#include <catch2/catch.hpp>

#include "core/config/load.hpp"
#include "core/task/load.hpp"
#include "provision/registered_rules.hpp"

namespace aloft::testing {

using strings = std::vector<std::string>;
using flag_values = std::map<std::string, std::string>;

inline task_input input_of(std::string text, flag_values flags = {}) {
  return {.file = {"t.yaml", std::move(text)}, .flags = std::move(flags)};
}

template <class T>
T must(result<T> outcome) {
  if (!outcome)
    FAIL(outcome.error().message);
  return std::move(*outcome);
}

template <class T>
std::string error_of(const result<T>& outcome) {
  return outcome ? "no error" : outcome.error().message;
}

inline task task_of(std::string text, flag_values flags = {}) {
  return must(load_task(registered_rules(), input_of(std::move(text), std::move(flags)), purpose::launch))
      .task;
}

inline config config_of(std::string daemon, std::string client = {}) {
  return must(
      load_config(registered_rules(), {"d.yaml", std::move(daemon)}, {{"c.yaml", std::move(client)}}));
}

/// Each starts with `blocks` or `notice`.
inline strings lines_of(const std::vector<finding>& findings) {
  strings lines;
  for (const auto& found : findings)
    lines.push_back((found.blocks ? "blocks " : "notice ") + found.message);
  return lines;
}

struct text_case {
  std::string_view given;
  std::string_view expected;
};

} // namespace aloft::testing
