#pragma once

#include <string>
#include <string_view>

namespace aloft {

/// The name that task files use for a product, however a driver or a node label spells it:
/// `NVIDIA-H100-80GB-HBM3`, `NVIDIA H100 80GB HBM3` and `nvidia-h100-80gb` are all `H100`.
/// An unknown model keeps its own name, in capitals and without the maker's.
std::string accelerator_model(std::string_view product);

/// Whether `wanted` names that product, by its model or as it is spelt, in any case. Models match
/// whole: L4, L40 and L40S differ, as do A10, A100 and A100-80GB.
bool accelerator_matches(std::string_view wanted, std::string_view product);

} // namespace aloft
