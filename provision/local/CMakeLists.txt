aloft_library(provider_local USES aloft_provider PRIVATE spdlog::spdlog)
