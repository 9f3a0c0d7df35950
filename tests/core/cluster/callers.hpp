#pragma once

#include "core/cluster/commands.hpp"

inline const aloft::caller alice{{1000, "alice"}};
