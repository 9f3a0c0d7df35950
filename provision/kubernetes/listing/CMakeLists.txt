aloft_library(listing USES aloft_api aloft_cluster PRIVATE ${XXHASH})
# The readers are small functions that gain from being inlined into each other.
target_compile_options(aloft_listing PRIVATE $<$<NOT:$<BOOL:${ALOFT_SANITIZE}>>:-O3>)
