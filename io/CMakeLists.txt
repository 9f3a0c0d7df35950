aloft_library(io USES aloft_os Threads::Threads PRIVATE spdlog::spdlog)
set_source_files_properties(asio_library.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(aloft_io PUBLIC BOOST_ASIO_SEPARATE_COMPILATION BOOST_ASIO_NO_DEPRECATED)

aloft_library(http_client FILES http/*.cpp http/*.hpp USES aloft_io PRIVATE CURL::libcurl OpenSSL::Crypto spdlog::spdlog)
