aloft_library(provider_kubernetes USES aloft_provider aloft_http_client
              PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog)
