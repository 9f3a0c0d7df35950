if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "g++ ${CMAKE_CXX_COMPILER_VERSION} frees aggregate temporaries twice inside co_await. "
                      "Build with clang 19: scripts/build, or cmake --preset release.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a file's time goes to its headers and their templates, so a target's files are compiled in batches. The
# price is that no two of them may give one name to different things in their unnamed namespaces.
option(CMAKE_UNITY_BUILD "Compile each target's sources in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 13)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wimplicit-fallthrough -Wnon-virtual-dtor
                    -Wno-missing-field-initializers -ffunction-sections -fdata-sections
                    -fstack-protector-strong -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)

find_program(CCACHE ccache)
if(CCACHE)
  # With a base directory, clones in different places share their cached objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

option(ALOFT_SANITIZE "Build with the sanitizers of ALOFT_SANITIZERS" OFF)
set(ALOFT_SANITIZERS address,undefined CACHE STRING "As -fsanitize takes them")
if(ALOFT_SANITIZE)
  add_compile_options(-fsanitize=${ALOFT_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ALOFT_SANITIZERS})
endif()

include(GNUInstallDirs)
