#pragma once

#include <string_view>

namespace aloft {

std::string_view version();

} // namespace aloft
