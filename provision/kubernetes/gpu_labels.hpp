#pragma once

#include "core/config/config.hpp"
#include "provision/kubernetes/objects.hpp"

/// The labels that nodes would give a model, for when no such node can be seen.
namespace aloft::kubernetes {

/// Any node will do that has one of these keys with one of its values.
using label_choices = std::map<std::string, std::vector<std::string>>;

/// Those that are common, under every scheme.
label_choices likely_gpu_labels(std::string_view model);

/// The one scheme by which that autoscaler chooses what to add.
label_choices autoscaler_gpu_labels(autoscaler_kind autoscaler, std::string_view model);

bool is_label_key(std::string_view text);
bool is_label_value(std::string_view text);

} // namespace aloft::kubernetes
