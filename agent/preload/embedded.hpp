#pragma once

#include <string_view>

namespace aloft::agent::preload {

/// The shared library that account.cpp builds into. The agent carries it, so as to stay one file.
std::string_view account_library();

} // namespace aloft::agent::preload
