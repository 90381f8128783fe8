# A libcuda.so.1 that interprets PTX, so that the CUDA back end is tested where there is no GPU.
add_library(ferrule_cuda_stand_in SHARED accesses.cpp api_contexts.cpp api_memory.cpp api_modules.cpp
            api_streams.cpp arithmetic.cpp conversions.cpp driver.cpp hooks.cpp memory.cpp operations.cpp
            parse.cpp run.cpp tokens.cpp)
set_target_properties(ferrule_cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_stand_in
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# It runs whole networks, so it is optimised in every build; like a real driver, it is not sanitised.
target_compile_options(ferrule_cuda_stand_in PRIVATE -O2 -Wall -Wextra -ffp-contract=off -fno-sanitize=all
                       $<$<BOOL:${FERRULE_WARNINGS_AS_ERRORS}>:-Werror>)
# Its counts outlive a dlclose.
target_link_options(ferrule_cuda_stand_in PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
