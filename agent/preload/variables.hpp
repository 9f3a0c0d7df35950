#pragma once

/// How the agent describes its user to the library in account.cpp.
namespace aloft::agent::preload {

constexpr const char* name_variable = "ALOFT_ACCOUNT_NAME";
constexpr const char* home_variable = "ALOFT_ACCOUNT_HOME";
constexpr const char* shell_variable = "ALOFT_ACCOUNT_SHELL";

} // namespace aloft::agent::preload
