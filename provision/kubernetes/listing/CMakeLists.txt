aloft_library(listing USES aloft_api aloft_cluster PRIVATE ${XXHASH})
# The readers are small functions that gain from being inlined into each other.
target_compile_options(aloft_listing PRIVATE $<$<NOT:$<BOOL:${ALOFT_SANITIZE}>>:-O3>)
# It compiles a header that the others include too, but for other processors.
set_source_files_properties(scanner_avx2.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
