#pragma once

#include <string>

#include "core/api/gpus.hpp"
#include "core/base/failure.hpp"

namespace aloft::ctl {

/// Counts the accelerators in a saved listing of pods, or of nodes and pods; `-` is standard input. It may be
/// compressed with gzip, and in UTF-16.
result<api::gpu_report> read_gpu_file(const std::string& path);

} // namespace aloft::ctl
