#pragma once

#include "provision/kubernetes/listing/splitter.hpp"
#include "provision/kubernetes/listing/summaries.hpp"

namespace aloft::kubernetes {

/// Sets `excerpt` to the pod with those lists and maps emptied or left out that cannot change what it holds.
/// Of most pods, which name no accelerator or are finished, a twentieth is left for simdjson to read.
void write_pod_excerpt(const item_text& pod, const accelerator_keys& keys, std::string& excerpt);

} // namespace aloft::kubernetes
