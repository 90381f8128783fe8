# `ferrule_settings` carries the flags and include paths that all of the project's own C++ is built with.

find_program(FERRULE_CCACHE ccache)
if(FERRULE_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${FERRULE_CCACHE})
endif()

find_package(fmt REQUIRED)

add_library(ferrule_settings INTERFACE)
target_include_directories(ferrule_settings INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ferrule_settings INTERFACE fmt::fmt)
target_compile_definitions(ferrule_settings INTERFACE FERRULE_VERSION="${PROJECT_VERSION}")
# The interpreter is the specification, so its arithmetic must not be contracted behind its back.
target_compile_options(ferrule_settings INTERFACE -Wall -Wextra -Wno-sign-compare
                       -Wno-missing-field-initializers -ffp-contract=off)
if(FERRULE_WARNINGS_AS_ERRORS)
  target_compile_options(ferrule_settings INTERFACE -Werror)
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # A timestamp would make ccache miss on every precompiled header.
  target_compile_options(ferrule_settings INTERFACE "SHELL:-Xclang -fno-pch-timestamp")
endif()

set(FERRULE_SANITIZERS "" CACHE STRING "What to give Clang's -fsanitize, such as address,undefined or thread")
if(FERRULE_SANITIZERS)
  # For every target, so that the C of the runtime is checked wherever it is built for this machine.
  add_compile_options(-fsanitize=${FERRULE_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      -gline-tables-only)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${FERRULE_SANITIZERS})
endif()

set(FERRULE_COMMON_HEADERS <algorithm> <filesystem> <functional> <map> <memory> <optional> <set> <span>
    <string> <unordered_map> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)
