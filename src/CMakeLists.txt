# Everything but the back end, which alone sees LLVM, the server and the command.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/(backend/(llvm|object)|cli|serve|serve/grpc)/[^/]*$")
add_library(ferrule_core OBJECT ${core_sources})
target_link_libraries(ferrule_core PUBLIC ferrule_settings)
find_library(FERRULE_LIBZIP zip REQUIRED)
target_link_libraries(ferrule_core PUBLIC ${FERRULE_LIBZIP})
target_precompile_headers(ferrule_core PRIVATE ${FERRULE_COMMON_HEADERS})

add_subdirectory(backend)
add_subdirectory(../runtime runtime)

add_library(ferrule SHARED)
target_link_libraries(ferrule PRIVATE ferrule_core ferrule_backend ferrule_runtime ferrule_runtime_text
                      PUBLIC ${CMAKE_DL_LIBS})
target_include_directories(ferrule PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(ferrule PRIVATE -Wl,-Bsymbolic-functions
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hide_llvm.map)
set_target_properties(ferrule PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/hide_llvm.map)
