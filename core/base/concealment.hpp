#pragma once

#include <string>
#include <vector>

#include "core/base/failure.hpp"

namespace aloft {

/// The secrets that a task has made part of a path or a name, and their pieces between slashes. Longest
/// first.
using secret_parts = std::vector<std::string>;

void add_secret(secret_parts& parts, std::string_view secret);

bool holds_any(std::string_view text, const secret_parts& parts);

/// Puts `***` for each part, unless it is so short that it would be found in most texts.
void conceal(std::string& text, const secret_parts& parts);
void conceal(std::vector<std::string>& texts, const secret_parts& parts);
void conceal(failure& why, const secret_parts& parts);

template <class T>
void conceal(result<T>& outcome, const secret_parts& parts) {
  if (!outcome)
    conceal(outcome.error(), parts);
}

template <class T>
result<T> concealed(result<T> outcome, const secret_parts& parts) {
  conceal(outcome, parts);
  return outcome;
}

} // namespace aloft
