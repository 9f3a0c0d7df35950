aloft_library(listing USES aloft_api aloft_cluster PRIVATE ${XXHASH})
