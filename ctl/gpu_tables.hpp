#pragma once

#include <string>
#include <vector>

#include "core/api/gpus.hpp"
#include "ctl/table.hpp"

namespace aloft::ctl {

/// The sums for each model in each context, and over all contexts where a model is in several.
table model_table(const std::vector<api::gpu_node>& nodes);

/// A line for each kind of accelerator on each node.
table node_table(const std::vector<api::gpu_node>& nodes);

} // namespace aloft::ctl
