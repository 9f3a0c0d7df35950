aloft_library(manifest FILES manifest/*.cpp manifest/*.hpp USES aloft_os PRIVATE ${XXHASH})
aloft_library(protocol FILES protocol/*.cpp protocol/*.hpp USES aloft_manifest)

# It is loaded into an image's sshd, so it may depend on nothing of this machine's.
add_library(aloft-account MODULE preload/account.cpp)
target_compile_options(aloft-account PRIVATE -Os -fno-exceptions -fno-sanitize=all -fno-stack-protector)
target_link_options(aloft-account PRIVATE -nostdlib -s -fno-sanitize=all)
aloft_library(preload FILES preload/embedded.cpp preload/*.hpp)
add_dependencies(aloft_preload aloft-account)
target_compile_definitions(aloft_preload PRIVATE ACCOUNT_LIBRARY="$<TARGET_FILE:aloft-account>")
set_source_files_properties(preload/embedded.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/libaloft-account.so)

aloft_library(agent FILES *.cpp *.hpp buckets/*.cpp buckets/*.hpp USES aloft_protocol PRIVATE aloft_preload)
target_compile_options(aloft_agent PRIVATE $<$<NOT:$<BOOL:${ALOFT_SANITIZE}>>:-Os>)
add_executable(aloft-agent main.cpp)
set_target_properties(aloft-agent PROPERTIES UNITY_BUILD OFF)
target_link_libraries(aloft-agent PRIVATE aloft_agent)
# It is copied into every pod, whatever that has for a C library. The sanitizers need a dynamic program.
if(NOT ALOFT_SANITIZE)
  target_link_options(aloft-agent PRIVATE -static -s)
  # A copy of fmt that knows no std::locale, which would be a third of the program.
  target_sources(aloft-agent PRIVATE ${PROJECT_SOURCE_DIR}/core/base/fmt_library.cpp)
  target_compile_definitions(aloft-agent PRIVATE "FMT_STATIC_THOUSANDS_SEPARATOR=','")
endif()
install(TARGETS aloft-agent)

# For tests that run it: ALOFT_AGENT is its path.
add_library(aloft_agent_program INTERFACE)
add_dependencies(aloft_agent_program aloft-agent)
target_compile_definitions(aloft_agent_program INTERFACE ALOFT_AGENT="$<TARGET_FILE:aloft-agent>")
