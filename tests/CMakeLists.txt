find_package(GTest REQUIRED)
add_subdirectory(cuda_stand_in)
add_subdirectory(fuzz)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
file(GLOB helper_sources CONFIGURE_DEPENDS helpers/*.cpp)
add_executable(ferrule_tests ${test_sources} ${helper_sources})
target_include_directories(ferrule_tests PRIVATE .)
target_link_libraries(ferrule_tests PRIVATE ferrule ferrule_serve ferrule_fuzz_targets GTest::gmock
                      GTest::gtest_main)
target_compile_definitions(ferrule_tests PRIVATE FERRULE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           FERRULE_CUDA_STAND_IN="${PROJECT_BINARY_DIR}/cuda_stand_in/libcuda.so.1")
add_dependencies(ferrule_tests ferrule_cuda_stand_in)
# Test bodies spend their time in the library; optimising them would only slow the build.
target_compile_options(ferrule_tests PRIVATE -O0)
target_precompile_headers(ferrule_tests PRIVATE ${FERRULE_COMMON_HEADERS} <gmock/gmock.h> <gtest/gtest.h>)
add_test(NAME unit COMMAND ferrule_tests)
