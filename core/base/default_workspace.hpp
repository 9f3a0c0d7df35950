#pragma once

namespace aloft {

/// It always exists, and holds all that was stored before there were workspaces.
constexpr const char* default_workspace = "default";

} // namespace aloft
