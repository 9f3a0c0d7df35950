# The agent for the architecture that this machine does not have: aloft-agent-aarch64 or aloft-agent-x86_64.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(other x86_64)
else()
  set(other aarch64)
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT MOLD OR NOT EXISTS /usr/${other}-linux-gnu/include/c++)
  message(WARNING "No agent is built for ${other} nodes. That needs clang, mold and a libstdc++ for ${other} in "
                  "/usr/${other}-linux-gnu, which scripts/build installs on Debian.")
  return()
endif()

function(build_for_other target)
  # The tests run where char is signed. Pages are of 64 KiB on NVIDIA's arm64 hosts.
  target_compile_options(${target} PRIVATE --target=${other}-linux-gnu -fsigned-char -Os)
  target_link_options(${target} PRIVATE --target=${other}-linux-gnu -Wl,-z,max-page-size=65536 -s)
  # clang-tidy is to see each source once, as this machine's build has it.
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

add_library(aloft-account-${other} MODULE agent/preload/account.cpp)
build_for_other(aloft-account-${other})
target_compile_options(aloft-account-${other} PRIVATE -fno-exceptions -fno-stack-protector)
target_link_options(aloft-account-${other} PRIVATE -nostdlib)

set(sources agent/main.cpp)
foreach(library IN ITEMS base os manifest protocol preload agent)
  get_target_property(more aloft_${library} SOURCES)
  list(APPEND sources ${more})
endforeach()
add_executable(aloft-agent-${other} ${sources})
build_for_other(aloft-agent-${other})
# As one translation unit, it takes a fifth of the time.
set_target_properties(aloft-agent-${other} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(aloft-agent-${other} PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(aloft-agent-${other} PRIVATE ALOFT_VERSION="${PROJECT_VERSION}" XXH_INLINE_ALL
                           "FMT_STATIC_THOUSANDS_SEPARATOR=','"
                           ACCOUNT_LIBRARY="$<TARGET_FILE:aloft-account-${other}>")
target_link_options(aloft-agent-${other} PRIVATE -static)
set_source_files_properties(agent/preload/embedded.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            OBJECT_DEPENDS ${PROJECT_BINARY_DIR}/libaloft-account-${other}.so)
add_dependencies(aloft-agent-${other} aloft-account-${other})
install(TARGETS aloft-agent-${other})

add_dependencies(link_test aloft-agent-${other})
target_compile_definitions(link_test PRIVATE ALOFT_OTHER_AGENT="$<TARGET_FILE:aloft-agent-${other}>")
