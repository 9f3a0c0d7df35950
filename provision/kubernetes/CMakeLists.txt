add_subdirectory(listing)
aloft_library(provider_kubernetes USES aloft_provider aloft_http_client aloft_listing
              PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog)
