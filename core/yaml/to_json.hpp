#pragma once

#include "core/json/json.hpp"
#include "core/yaml/source.hpp"

namespace aloft {

/// A file of one YAML 1.1 document as JSON, for formats that are not ours to check, such as a kubeconfig.
result<raw_json> yaml_to_json(const source_file& file);

} // namespace aloft
