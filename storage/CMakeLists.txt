aloft_library(storage USES aloft_cluster aloft_os PRIVATE ${ROCKSDB} OpenSSL::Crypto)
aloft_library(file_storage FILES files/*.cpp files/*.hpp USES aloft_cluster aloft_os aloft_manifest)
