aloft_library(manifest FILES manifest/*.cpp manifest/*.hpp USES aloft_os PRIVATE ${XXHASH})
aloft_library(protocol FILES protocol/*.cpp protocol/*.hpp USES aloft_manifest)
