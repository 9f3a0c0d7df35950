#pragma once

#include "provision/provider.hpp"

namespace aloft {

/// One account's volumes. Its calls are as a provider's.
class volume_service {
public:
  virtual ~volume_service() = default;
};

} // namespace aloft
