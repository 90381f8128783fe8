cmake_minimum_required(VERSION 3.22)
project(Ferrule VERSION 0.1.0 LANGUAGES C CXX)

option(FERRULE_BUILD_TESTS "Build the tests" ON)
option(FERRULE_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Settings.cmake)
include(cmake/Embed.cmake)

add_subdirectory(src)
add_subdirectory(src/package)
add_subdirectory(src/cli)
if(FERRULE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
