#pragma once

namespace aloft {

/// A visitor made of lambdas, for std::visit.
template <class... Handlers>
struct overloaded : Handlers... {
  using Handlers::operator()...;
};

} // namespace aloft
