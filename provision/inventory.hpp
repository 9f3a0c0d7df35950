#pragma once

#include "core/api/gpus.hpp"
#include "provision/provider.hpp"

namespace aloft {

/// What an account of fixed machines has, and who uses it. Its calls are as a provider's.
class inventory {
public:
  virtual ~inventory() = default;

  virtual awaitable<result<std::vector<api::gpu_node>>> accelerators(const config& settings) = 0;
};

} // namespace aloft
