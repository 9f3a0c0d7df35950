aloft_library(manifest FILES manifest/*.cpp manifest/*.hpp USES aloft_os PRIVATE ${XXHASH})
aloft_library(protocol FILES protocol/*.cpp protocol/*.hpp USES aloft_manifest)

aloft_library(agent USES aloft_protocol)
target_compile_options(aloft_agent PRIVATE $<$<NOT:$<BOOL:${ALOFT_SANITIZE}>>:-Os>)
add_executable(aloft-agent main.cpp)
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
