# base is all that the static agent takes from core.
aloft_library(base FILES base/*.cpp base/*.hpp USES Boost::headers)
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS ALOFT_VERSION="${PROJECT_VERSION}")
# The agent brings a copy of its own, which the linker prefers only to a file that stands alone.
set_source_files_properties(base/fmt_library.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

aloft_library(json FILES json/*.cpp json/*.hpp USES aloft_base simdjson::simdjson)
aloft_library(task FILES yaml/*.cpp yaml/*.hpp config/*.cpp config/*.hpp task/*.cpp task/*.hpp
              USES aloft_json PRIVATE ${YAML_CPP} nlohmann_json::nlohmann_json)
# The names of its schemas, such as `text` and `size`, would hide too much from the other files of a batch.
set_target_properties(aloft_task PROPERTIES UNITY_BUILD OFF)
aloft_library(api FILES api/*.cpp api/*.hpp USES aloft_task)
aloft_library(cluster FILES cluster/*.cpp cluster/*.hpp volume/*.cpp volume/*.hpp USES aloft_api)
aloft_library(managed FILES managed/*.cpp managed/*.hpp USES aloft_cluster)
aloft_library(catalog FILES catalog/*.cpp catalog/*.hpp USES aloft_task)
aloft_library(optimizer FILES optimizer/*.cpp optimizer/*.hpp USES aloft_catalog aloft_cluster)
