#pragma once

#include <string>

#include "agent/node.hpp"

/// Programs that people's scripts count on, for nodes that lack them: `uv`, `uvx` and `conda`, which install
/// themselves on first use, and for root `sudo`.
namespace aloft::agent {

/// Returns the directory that holds them. It belongs last on PATH, so that the real ones win.
result<std::string> provide_stand_ins(const node& here);

} // namespace aloft::agent
