#pragma once

#include <string>
#include <vector>

namespace aloft::ctl {

/// Does what `typed`, the words after the program's name, ask for. Returns the exit code.
int dispatch(std::vector<std::string> typed);

} // namespace aloft::ctl
