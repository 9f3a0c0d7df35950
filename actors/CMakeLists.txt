aloft_library(actors USES aloft_storage PRIVATE ${CAF_CORE} spdlog::spdlog Threads::Threads)
