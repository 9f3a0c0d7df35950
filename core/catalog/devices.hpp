#pragma once

#include "core/catalog/catalog.hpp"

namespace aloft {

/// What a model's name tells. A catalog's `GpuInfo` serves only where it tells nothing, because its size is
/// one device's on some clouds and all devices' on others, and in MiB or in GiB.
device describe_device(std::string_view model, std::string_view gpu_info, double count);

/// Whether the model comes only with an arm64 processor.
bool needs_arm64_host(std::string_view model);

} // namespace aloft
